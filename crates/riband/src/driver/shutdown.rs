//! Tells a call that the sidecar drops as it shuts down from one whose caller has left.

use std::cell::Cell;

thread_local! {
    static IS_SHUTTING_DOWN: Cell<bool> = const { Cell::new(false) };
}

/// From now on, a call or a response body that is dropped on this thread is blamed on riband.
pub fn shut_down_thread() {
    IS_SHUTTING_DOWN.set(true);
}

pub(super) fn is_shutting_down() -> bool {
    IS_SHUTTING_DOWN.get()
}
