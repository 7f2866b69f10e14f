//! x
pub(crate) fn check(_: &mut crate::bind::Binder<'_>) {}
