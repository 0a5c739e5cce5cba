//! Callbacks that stay registered for as long as their [`Subscription`] lives.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

type Callback<E> = dyn Fn(&E) + Send + Sync;

/// Callbacks run on the notifier's task in the order in which they were added, so each should only enqueue and return.
pub struct Listeners<E>(Mutex<Vec<Weak<Callback<E>>>>);

#[must_use = "the callback is removed when this is dropped"]
pub struct Subscription {
    _callback: Box<dyn Send + Sync>,
}

impl<E> Default for Listeners<E> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<E: 'static> Listeners<E> {
    pub fn add(&self, callback: impl Fn(&E) + Send + Sync + 'static) -> Subscription {
        let callback: Arc<Callback<E>> = Arc::new(callback);
        let mut callbacks = self.0.lock();
        callbacks.retain(|callback| callback.strong_count() > 0);
        callbacks.push(Arc::downgrade(&callback));
        Subscription { _callback: Box::new(callback) }
    }

    pub fn notify(&self, event: &E) {
        let callbacks: Vec<_> = self.0.lock().iter().filter_map(Weak::upgrade).collect();
        for callback in callbacks {
            if catch_unwind(AssertUnwindSafe(|| callback(event))).is_err() {
                tracing::error!("a listener panicked");
            }
        }
    }
}
