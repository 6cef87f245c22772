//! The checked build: a deadlock ends the kernel with a report. So does a panic, with the feature `panic-report`.

use std::time::Duration;

use warplock_device::sync::{Mutex, RwLock, Semaphore};

use crate::harness::{self, in_own_process, on_each_target};

/// The end of the place that a report gives for the line with this comment.
fn site(comment: &str) -> String {
    site_in("checked", comment)
}

fn site_in(file: &str, comment: &str) -> String {
    let source = harness::source(file);
    let index = source.text().lines().position(|line| line.ends_with(&format!("// {comment}")));
    format!("{file}.rs:{}", index.unwrap() + 1)
}

/// Fails unless `message` holds these parts, in this order.
fn assert_says(message: &str, parts: &[&str]) {
    println!("{message}");
    parts.iter().fold(message, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("no `{part}` in: {message}")).1
    });
}

#[test]
#[ignore = "needs a GPU"]
fn sound_code_gets_no_report() {
    on_each_target("checked", |rig| {
        let mutexes = rig.gpu.zeroed::<Mutex<u32>>(3).unwrap();
        let rwlock = rig.gpu.zeroed::<RwLock<u32>>(1).unwrap();
        let semaphore = rig.gpu.upload([Semaphore::new(9)]).unwrap();
        // SAFETY: these are the kernel's types.
        unsafe {
            rig.launch("sound", 10, 96).buffer(&mutexes).buffer(&rwlock).buffer(&semaphore).run()
        }
        .unwrap();
        let counts: Vec<_> =
            mutexes.into_vec().unwrap().into_iter().map(Mutex::into_inner).collect();
        assert_eq!(counts, [960, 960, 1920]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_relock_is_reported() {
    let printed = in_own_process("checked", |rig| {
        let total = rig.gpu.zeroed::<Mutex<u32>>(1).unwrap();
        let lock = format!("takes the lock at {:#x} again", total.address());
        // SAFETY: this is the kernel's type.
        let error = unsafe { rig.launch("relock", 4, 32).buffer(&total).run() }.unwrap_err();
        assert_says(
            &error.to_string(),
            &["`relock` failed: thread 5 of block 1", &site("again"), &lock, &site("first")],
        );
    });
    println!("{}", printed.concat());
}

#[test]
#[ignore = "needs a GPU"]
fn a_wait_past_the_deadline_is_reported() {
    let printed = in_own_process("checked", |rig| {
        let (total, is_held) =
            (rig.gpu.zeroed::<Mutex<u32>>(1).unwrap(), rig.gpu.zeroed::<u32>(1).unwrap());
        let lock = format!("ms for the lock at {:#x}", total.address());
        rig.kernel("hold_too_long").set_lock_deadline(Duration::from_millis(20)).unwrap();
        // SAFETY: these are the kernel's types.
        let error =
            unsafe { rig.launch("hold_too_long", 2, 1).buffer(&total).buffer(&is_held).run() }
                .unwrap_err();
        let parts = [
            "thread 0 of block 0",
            &site("waits"),
            &lock,
            "held by thread 0 of block 1",
            &site("holds"),
        ];
        assert_says(&error.to_string(), &parts);
    });
    println!("{}", printed.concat());
}

#[test]
#[ignore = "needs a GPU"]
fn a_panic_is_reported_with_its_thread_line_and_message() {
    let printed = in_own_process("panics", |rig| {
        let (out, input) =
            (rig.gpu.zeroed::<u32>(1000).unwrap(), rig.gpu.zeroed::<u32>(1000).unwrap());
        // SAFETY: these are the kernel's types.
        let error = unsafe { rig.launch("differences", 4, 256).slice(&out).slice(&input).run() }
            .unwrap_err();
        let message = "panicked: index out of bounds: the len is 1000 but the index is 1000";
        assert_says(
            &error.to_string(),
            &["thread 231 of block 3", &site_in("panics", "past the end"), message],
        );
    });
    println!("{}", printed.concat());
}

#[test]
#[ignore = "needs a GPU"]
fn of_many_panics_one_is_reported_whole() {
    in_own_process("panics", |rig| {
        // SAFETY: this is the kernel's type.
        let error = unsafe { rig.launch("complain", 300, 256).value(0.1_f64).run() }.unwrap_err();
        assert_says(
            &error.to_string(),
            &[&site_in("panics", "complains"), "panicked: 0.100 is not Some(0.1)"],
        );
    });
}
