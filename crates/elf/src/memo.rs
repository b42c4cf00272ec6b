//! Doing a piece of work once, however many threads ask for it.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;

/// Values that are computed once for each key. Threads wait only for the key that they ask for.
pub struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    pub fn get<Q: Hash + Eq + ToOwned<Owned = K> + ?Sized>(&self, key: &Q, compute: impl FnOnce() -> V) -> V
    where
        K: Borrow<Q>,
    {
        let mut cells = self.0.lock().expect("no holder panics");
        let cell = cells.get(key).cloned().unwrap_or_else(|| cells.entry(key.to_owned()).or_default().clone());
        drop(cells);
        cell.get_or_init(compute).clone()
    }
}
