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
    /// The lock is held while the provider runs, so that it is not asked twice at once.
    held: tokio::sync::Mutex<Held>,
}

#[derive(Default)]
struct Held {
    /// With when it was asked for.
    token: Option<(Token, Instant)>,
    /// With when it came.
    failure: Option<(String, Instant)>,
}

impl Held {
    /// The token, if less than so much of its life has passed.
    fn within(&self, percent: u32) -> Option<Token> {
        let (token, asked) = self.token.as_ref()?;
        (asked.elapsed() < token.valid_for / 100 * percent).then(|| token.clone())
    }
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
        let arrived = Instant::now();
        let mut held = self.held.lock().await;
        if let Some(token) = held.within(FRESH_PERCENT) {
            return Ok(token);
        }
        // Those who waited through a failure share it, so that a provider that hangs holds each up only once.
        if let Some((problem, _)) = held.failure.as_ref().filter(|(_, came)| *came > arrived) {
            return held.within(100).ok_or_else(|| problem.clone());
        }
        let asked = Instant::now();
        match timeout(limit, (self.provider)()).await.unwrap_or_else(|_| Err(format!("it took more than {limit:?}"))) {
            Ok(token) => Ok(held.token.insert((token, asked)).0.clone()),
            Err(problem) => {
                tracing::warn!(problem, "the token provider failed");
                held.failure = Some((problem.clone(), Instant::now()));
                held.within(100).ok_or(problem)
            }
        }
    }

    /// A broker has refused this token, so the next login asks for another.
    pub fn forget(&self, refused: &Token) {
        if let Ok(mut held) = self.held.try_lock() {
            held.token.take_if(|(token, _)| token.value == refused.value);
        }
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokens").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_provider_that_hangs_is_waited_for_once_and_the_old_token_serves_until_it_expires() {
        let (has_answered, limit) = (AtomicBool::new(false), Duration::from_secs(5));
        let tokens = Tokens::new(move || {
            let hangs = has_answered.swap(true, Ordering::Relaxed);
            async move {
                sleep(if hangs { Duration::MAX } else { Duration::ZERO }).await;
                Ok::<_, String>(Token::new("first", Duration::from_secs(100)))
            }
        });
        let (started, get) = (Instant::now(), || tokens.get(limit));
        assert!(get().await.is_ok());
        sleep(Duration::from_secs(85)).await;
        assert!(tokio::try_join!(get(), get(), get()).is_ok());
        assert_eq!(started.elapsed().as_secs(), 90);
        sleep(Duration::from_secs(10)).await;
        assert_eq!(get().await.unwrap_err(), "it took more than 5s");
    }
}
