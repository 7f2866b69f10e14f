//! Settings that can be read, but not used or not as their author expects.

pub(crate) fn check(_: &mut crate::bind::Binder<'_>) {}
