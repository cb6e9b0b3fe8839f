//! Bearer tokens: getting one when it is needed, and keeping it while it is fresh.

use std::{collections::BTreeMap, fmt, pin::Pin, time::Duration};

use tokio::time::{Instant, timeout};

use super::Hidden;
use crate::config::capped;

/// The part of its life for which a token is used. A session is renewed later in its own, and so finds a new token.
const FRESH_PERCENT: u32 = 80;

/// A bearer token, from the provider given to [`Sasl::oauth`](super::Sasl::oauth). `Debug` does not show it.
#[derive(Debug, Clone)]
#[must_use]
pub struct Token {
    pub(crate) value: Hidden,
    valid_for: Duration,
    pub(crate) extensions: BTreeMap<String, Hidden>,
}

impl Token {
    /// A token that expires `valid_for` from now. With zero, the provider is asked for each login.
    pub fn new(value: impl Into<String>, valid_for: Duration) -> Self {
        Self { value: Hidden(value.into()), valid_for: capped(valid_for), extensions: BTreeMap::new() }
    }

    /// Adds a SASL extension, such as Confluent Cloud's `logicalCluster`.
    pub fn extension(mut self, key: &str, value: &str) -> Self {
        self.extensions.insert(key.to_owned(), Hidden(value.to_owned()));
        self
    }
}

type Provider = Box<dyn Fn() -> Pin<Box<dyn Future<Output = Result<Token, String>> + Send>> + Send + Sync>;

/// One token for all of a client's connections.
pub struct Tokens {
    provider: Provider,
    /// With when it was asked for. The lock is held while the provider runs, so that it is not asked twice at once.
    held: tokio::sync::Mutex<Option<(Token, Instant)>>,
}

impl Tokens {
    pub fn new<F, E>(provider: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Token, E>> + Send + 'static,
        E: fmt::Display,
    {
        let provider: Provider = Box::new(move || {
            let token = provider();
            Box::pin(async move { token.await.map_err(|error| format!("{error:#}")) })
        });
        Self { provider, held: tokio::sync::Mutex::default() }
    }

    /// If the provider fails or takes longer than `limit`, the last token serves until it expires.
    pub async fn get(&self, limit: Duration) -> Result<Token, String> {
        let mut held = self.held.lock().await;
        let within = |held: &Option<(Token, Instant)>, percent| {
            let (token, asked) = held.as_ref()?;
            (asked.elapsed() < token.valid_for / 100 * percent).then(|| token.clone())
        };
        if let Some(token) = within(&held, FRESH_PERCENT) {
            return Ok(token);
        }
        let asked = Instant::now();
        match timeout(limit, (self.provider)()).await.unwrap_or_else(|_| Err(format!("it took more than {limit:?}"))) {
            Ok(token) => Ok(held.insert((token, asked)).0.clone()),
            Err(problem) => {
                let token = within(&held, 100).ok_or_else(|| problem.clone())?;
                tracing::warn!(problem, "the token provider failed, and the last token stays in use until it expires");
                Ok(token)
            }
        }
    }

    /// A broker has refused this token, so the next login asks for another.
    pub fn forget(&self, refused: &Token) {
        if let Ok(mut held) = self.held.try_lock() {
            held.take_if(|(token, _)| token.value == refused.value);
        }
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokens").finish_non_exhaustive()
    }
}
