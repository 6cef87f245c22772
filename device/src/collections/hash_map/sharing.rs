//! Whether readers may compare a stored key at the same time.
//!
//! The map is shared if its keys are `Send`, and `get` cannot ask for more without breaking its callers. So the
//! GPU's build, which has nightly features, asks the compiler. On the CPU readers take turns.

trait MaybeSync {
    fn is_sync() -> bool;
}

cfg_select! {
    target_arch = "nvptx64" => {
        impl<T> MaybeSync for T {
            #[inline(always)]
            default fn is_sync() -> bool {
                false
            }
        }

        impl<T: Sync> MaybeSync for T {
            #[inline(always)]
            fn is_sync() -> bool {
                true
            }
        }
    }
    _ => {
        impl<T> MaybeSync for T {
            fn is_sync() -> bool {
                false
            }
        }
    }
}

/// Whether `T` is known to be `Sync`.
#[inline(always)]
pub(super) fn is_sync<T>() -> bool {
    T::is_sync()
}
