//! The compile error for a guard on a legacy target.

#![allow(unreachable_pub, reason = "these bound public functions, and must not be nameable")]

/// The target being compiled for.
#[derive(Debug)]
pub struct Target;

/// A lane can return with a lock held while other lanes of its warp still wait for it.
///
/// The bound is written `for<'a> Target: HasGuards`, which puts the check off until the call.
#[diagnostic::on_unimplemented(
    message = "holding a lock past the call can deadlock a warp below PTX target sm_70: use `with`",
    label = "not on a legacy target",
    note = "`Mutex::with`, `RwLock::with_read`, `RwLock::with_write` and `Semaphore::with` take a closure, and work on every target"
)]
pub trait HasGuards {}

#[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_70"))]
impl HasGuards for Target {}

/// The same error for a method of `lock_api`, where rustc would not show the message of an unmet bound.
/// Being generic puts it off until the caller is used.
#[inline(always)]
#[expect(clippy::extra_unused_type_parameters, reason = "see above")]
pub(super) fn require_guards<S>() {
    const {
        assert!(
            cfg!(any(not(target_arch = "nvptx64"), target_feature = "sm_70")),
            "a guard can deadlock a warp below PTX target sm_70: use `Mutex::with`, which works on every target"
        );
    }
}
