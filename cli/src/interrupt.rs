//! Ctrl-C and SIGTERM. The first asks a command to finish up, and the second ends it at once.

use std::io;

use ottla::signal::Signals;
use tokio::sync::watch;

#[derive(Clone)]
pub struct Interrupt(watch::Receiver<bool>);

impl Interrupt {
    pub fn listen() -> io::Result<Self> {
        let (mut signals, (tell, told)) = (Signals::listen()?, watch::channel(false));
        tokio::spawn(async move {
            signals.next().await;
            tell.send_replace(true);
            signals.next().await;
            crate::output::say("error: interrupted again, so work in progress was abandoned");
            std::process::exit(1);
        });
        Ok(Self(told))
    }

    pub fn has_come(&self) -> bool {
        *self.0.borrow()
    }

    /// The outcome of `work`, or `None` if an interrupt comes first.
    pub async fn unless<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            _ = self.0.wait_for(|has_come| *has_come) => None,
            outcome = work => Some(outcome),
        }
    }
}
