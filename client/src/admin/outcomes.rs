//! What a call on several things gives.

use std::borrow::Borrow;
use std::collections::{BTreeMap, btree_map};

use crate::{Error, Result};

/// What became of each thing that a call was about. If the call failed as a whole, each has that error.
///
/// ```no_run
/// # async fn example(admin: ottla::Admin) -> ottla::Result<()> {
/// admin.create_topics(["orders", "refunds"]).await.all()?;
///
/// for (topic, outcome) in admin.delete_topics(["orders", "no-such-topic"]).await {
///     println!("{topic}: {outcome:?}");
/// }
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use = "any of them may be an error; `all` gives the first"]
pub struct Outcomes<K, V = ()>(pub(super) BTreeMap<K, Result<V>>);

impl<K: Ord, V> Outcomes<K, V> {
    /// Every value, or the first error. What succeeded is not undone.
    pub fn all(self) -> Result<BTreeMap<K, V>> {
        self.0.into_iter().map(|(key, outcome)| Ok((key, outcome?))).collect()
    }

    /// The outcome for one thing, if the call was about it.
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&Result<V>>
    where
        K: Borrow<Q>,
    {
        self.0.get(key)
    }

    /// The things that failed, and why.
    pub fn failures(&self) -> impl Iterator<Item = (&K, &Error)> {
        self.0.iter().filter_map(|(key, outcome)| Some((key, outcome.as_ref().err()?)))
    }

    /// The outcome of a call on one thing.
    pub(super) fn only(mut self) -> Result<V> {
        self.0.pop_first().ok_or_else(Error::unanswered)?.1
    }

    /// Makes each error say what it is about.
    pub(super) fn naming(mut self, name: impl Fn(Error, &K) -> Error) -> Self {
        for (key, outcome) in &mut self.0 {
            if let Err(error) = outcome {
                *error = name(error.clone(), key);
            }
        }
        self
    }
}

impl<K, V> IntoIterator for Outcomes<K, V> {
    type Item = (K, Result<V>);
    type IntoIter = btree_map::IntoIter<K, Result<V>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
