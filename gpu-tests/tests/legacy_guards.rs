//! Whatever returns with a lock held is a compile error on a legacy target. This needs no GPU.

use warplock_toolchain::{Source, Toolchain};

#[test]
fn a_guard_on_a_legacy_target_is_an_error_that_points_to_with() {
    let toolchain = Toolchain::new().unwrap();
    for (lock, call) in [
        ("raw::SpinMutex<u32>", "lock"),
        ("raw::TtasMutex<u32>", "lock"),
        ("raw::TicketMutex<u32>", "lock"),
        ("raw::TicketMutex<u32>", "try_lock"),
        ("RwLock<u32>", "read"),
        ("RwLock<u32>", "write"),
        ("Semaphore", "acquire"),
    ] {
        let text = format!(
            "#![no_std]
            #![feature(abi_ptx)]
            #[unsafe(no_mangle)]
            pub extern \"ptx-kernel\" fn hold(lock: &warplock_device::sync::{lock}) {{
                let _held = lock.{call}();
            }}"
        );
        let outcome =
            toolchain.compile(&Source::rust("hold", text), "compute_60:sm_75".parse().unwrap());
        let message = outcome.expect_err(lock).to_string();
        assert!(message.contains("below PTX target sm_70: use `"), "{lock}::{call}: {message}");
    }
}
