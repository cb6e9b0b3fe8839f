//! Copies a query's offsets to a consumer group, so that lag tools see it. The query never reads them back.

use std::time::Duration;

use ottla::Client;
use tokio::{sync::watch, task::JoinSet};

use super::Offsets;

/// A group that cannot be reached must not keep a query from stopping.
const LAST_COMMIT_WAIT: Duration = Duration::from_secs(3);

pub struct Mirror {
    offsets: watch::Sender<Offsets>,
    task: JoinSet<()>,
}

impl Mirror {
    pub fn start(client: &Client, group: String) -> Self {
        let mut consumer = client.consumer().group(&group).auto_commit(None).assign([""; 0]);
        let ((offsets, mut latest), mut task) = (watch::channel(Offsets::default()), JoinSet::new());
        task.spawn(async move {
            let mut has_failed = false;
            while latest.changed().await.is_ok() {
                let offsets = latest.borrow_and_update().clone();
                let outcome = consumer.commit_offsets(offsets.0).await;
                if let Some(error) = outcome.as_ref().err().filter(|_| !has_failed) {
                    tracing::warn!("cannot mirror the offsets to group {group}: {error}");
                }
                has_failed = outcome.is_err();
            }
        });
        Self { offsets, task }
    }

    pub fn show(&self, offsets: &Offsets) {
        self.offsets.send_replace(offsets.clone());
    }

    pub async fn close(mut self) {
        drop(self.offsets);
        let _ = tokio::time::timeout(LAST_COMMIT_WAIT, self.task.join_next()).await;
    }
}
