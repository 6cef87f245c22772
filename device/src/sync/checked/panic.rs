//! The panic handler of the feature `panic-report`.

use core::fmt::Write;
use core::panic::PanicInfo;

use super::mailbox;
use super::report::Fault;
use crate::ptx;

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    mailbox::report_and_trap(|report| {
        if let Some(site) = info.location() {
            report.thread.set(ptx::block_rank() as u64, ptx::thread_rank(), site);
        }
        report.fault = Fault::Panic as u32;
        // The place is known even if the message takes more stack than there is.
        mailbox::flush();
        let _ = write!(report.message, "{}", info.message());
    });
    // To wait could keep the first thread from running, if it is a lane of this warp.
    ptx::exit()
}
