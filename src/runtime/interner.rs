//! Shares one copy of a value that is the same for many members.

use std::{collections::HashSet, hash::Hash, sync::Arc};

use parking_lot::Mutex;

pub struct Interner<T>(Mutex<State<T>>);

struct State<T> {
    values: HashSet<Arc<T>>,
    /// How many were in use at the last sweep.
    in_use: usize,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self(Mutex::new(State { values: HashSet::new(), in_use: 0 }))
    }
}

impl<T: Hash + Eq> Interner<T> {
    pub fn share(&self, value: Arc<T>) -> Arc<T> {
        let State { values, in_use } = &mut *self.0.lock();
        if let Some(known) = values.get(&value) {
            return known.clone();
        }
        // Sweeping only when the number has doubled keeps the time for each value constant.
        if values.len() > 2 * *in_use {
            values.retain(|value| Arc::strong_count(value) > 1);
            *in_use = values.len();
        }
        values.insert(value.clone());
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_shared_while_it_is_used_and_dropped_afterwards() {
        let interner = Interner::default();
        let used = interner.share(Arc::new(0));
        (1..1000).for_each(|unused| drop(interner.share(Arc::new(unused))));
        assert!(Arc::ptr_eq(&used, &interner.share(Arc::new(0))));
        assert!(interner.0.lock().values.len() <= 3);
    }
}
