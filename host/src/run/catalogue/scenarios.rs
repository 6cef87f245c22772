//! The five problems of `docs/scenarios.md`, each broken and mended.

use warplock_device::{
    collections::{Heap, List},
    sync::Mutex,
};
use warplock_sass::Rule;

use super::locks::{
    UNLOCKED, WARP, counting_under_mutex, four_threads, got_through, guarded, word,
};
use crate::run::{
    experiment::{Experiment, Topic},
    job::{Argument, Job, Report},
    observation::{Behaviour, Observation},
};

pub(super) fn topics() -> [Topic; 5] {
    [warp_deadlock(), linked_list(), pointer_cas(), saturating_byte(), any_op()]
}

fn warp_deadlock() -> Topic {
    let mended = Job::new("mended", 1, 1024, [Argument::zeroed::<Mutex<[u32; 1024]>>(1)]);
    let experiments = [
        four_threads("spin").named("spin").because(
            "With no -arch, nvcc 12 makes PTX for sm_52. The winner among 33 and 57 then waits after the loop for \
             the loser, which waits for its lock.",
        ),
        Experiment::new(mended, |report| got_through(&guarded::<[u32; 1024]>(report, 0)))
            .named("mended")
            .because("`Mutex::with` releases the lock before the lanes of a warp meet again."),
    ];
    Topic::new("warp-deadlock", "Two threads of one warp never get a lock that two others get.", experiments).reported(
        "On a GTX 1650, threads 10 and 80 got through and 33 and 57 did not. The compile command was never \
         given, so the legacy target is our explanation.",
    )
}

fn linked_list() -> Topic {
    const THREADS: u32 = 2048;
    let relock =
        Job::new("relock", 1, WARP, [Argument::zeroed::<u64>(3), Argument::zeroed::<u64>(1)]);
    let size = |report: &Report| Observation::count(report.buffer::<u32>(0)[1].into(), WARP.into());

    let arguments =
        [Argument::zeroed::<List<u32, Heap>>(1), Argument::zeroed::<u32>(THREADS as usize)];
    let mended =
        Job { then: Some("copy_out".into()), ..Job::new("mended", THREADS / 256, 256, arguments) };
    let each_once = |report: &Report| {
        let once = report.buffer::<u32>(1).into_iter().filter(|&found| found == 1).count();
        Observation::count(once as u64, THREADS.into())
    };
    let experiments = [
        Experiment::new(relock, size).rescued_by(0, UNLOCKED).named("relock").because(
            "The append calls an accessor that takes the same lock again, so the first thread waits for itself. \
             The size is never incremented either, and the lock has no fences.",
        ),
        Experiment::new(mended, each_once)
            .named("mended")
            .because("Each method of `List` takes the lock once, and runs none of the caller's code under it."),
    ];
    Topic::new("linked-list", "Appending to a linked list under a mutex never ends.", experiments)
        .reported("On an RTX 4050 it looped for ever. No cause was confirmed; ours comes from reading the code.")
}

fn pointer_cas() -> Topic {
    let slot = || Argument::zeroed::<u64>(1);
    let one_winner = |report: &Report| {
        let winners = report.buffer::<u32>(1)[0];
        Observation::result(
            winners == 1,
            format!("{winners} of {WARP} threads think that they won"),
        )
    };
    let all_visit = move |report: &Report| match one_winner(report) {
        wrong if wrong.behaviour != Behaviour::Finished => wrong,
        _ => Observation::count(report.buffer::<u32>(2)[0].into(), WARP.into())
            .detail("in the node of the one winner"),
    };
    let experiments = [
        Experiment::new(Job::new("local_copy", 1, WARP, [slot(), word()]), one_winner)
            .expecting(Behaviour::Failed)
            .named("local-copy")
            .because("The swap acts on a copy of the pointer in the thread's own memory, where there are no atomics."),
        Experiment::new(Job::new("success_flag", 1, WARP, [slot(), word()]), one_winner)
            .expecting(Behaviour::WrongResult)
            .named("success-flag")
            .because("The swap returns the old value and not a flag, so the winner sees null and each loser does not."),
        Experiment::new(Job::new("mended", 1, WARP, [slot(), word(), word()]), all_visit)
            .named("mended")
            .because("The slot itself is the atomic, and the swap returns a `Result`. Atomics work on memory from `malloc`."),
    ];
    Topic::new(
        "pointer-cas",
        "A compare-and-swap of a pointer ends in a launch failure.",
        experiments,
    )
    .reported(
        "A launch failure. A reply asked about the local copy; that it is enough is our finding.",
    )
}

fn saturating_byte() -> Topic {
    const START: [u8; 4] = [3; 4];
    const INDEX: usize = 2;
    let increment = |kernel, threads: u32| {
        let job =
            Job::new(kernel, 1, threads, [Argument::buffer(&START), Argument::value(INDEX as u32)]);
        Experiment::new(job, move |report| {
            let mut bytes = report.buffer::<u8>(0);
            let detail = format!("{threads} thread(s) turned {START:?} into {bytes:?}");
            let counted = std::mem::replace(&mut bytes[INDEX], START[INDEX]);
            let expected = (u32::from(START[INDEX]) + threads).min(u8::MAX.into());
            match bytes == START {
                true => Observation::count(counted.into(), expected.into()).detail(detail),
                false => Observation::result(false, detail),
            }
        })
    };
    let start = u32::from_le_bytes(START);
    let experiments = [
        increment("no_retry", 200)
            .expecting(Behaviour::LostUpdates)
            .named("no-retry")
            .because("A thread that loses the race does not try again."),
        increment("stale_expected", WARP)
            .rescued_by(0, start..=start)
            .named("stale-expected")
            .because("A thread that loses tries again with the same old value, which never comes back."),
        increment("reconstruction", 512).named("reconstruction").because(
            "Neither version reaches 255. A correct loop does, if hundreds of threads run it where one was meant to.",
        ),
        increment("mended", 200).named("mended").because("`fetch_saturating_add` on a packed byte has the loop written for it."),
    ];
    Topic::new("saturating-byte", "One byte of a word is to be incremented, stopping at 255.", experiments).reported(
        "[3, 3, 3, 3] should have become [3, 3, 4, 3], and the byte was 255. Nobody reproduced that with one \
         thread; the two faults come from reading the code.",
    )
}

fn any_op() -> Topic {
    let float = |job, is_right: fn(f32) -> bool, wanted: &'static str| {
        Experiment::new(job, move |report| {
            let value = report.buffer::<f32>(0)[0];
            Observation::result(
                is_right(value),
                format!("the word is {value}, and should end as {wanted}"),
            )
        })
    };
    let max = |kernel| {
        float(Job::new(kernel, 1, WARP, [Argument::buffer(&[-8.0_f32])]), |max| max == -1.0, "-1")
    };
    let multiply = |kernel| {
        float(
            Job::new(kernel, 1, WARP, [Argument::buffer(&[f32::NAN]), Argument::value(2.0_f32)]),
            f32::is_nan,
            "NaN",
        )
    };
    let claim = |kernel| {
        Experiment::new(
            Job::new(kernel, 1, WARP, [Argument::zeroed::<u8>(WARP as usize + 4)]),
            |report| {
                let claimed = report.buffer::<u8>(0).into_iter().filter(|&flag| flag == 1).count();
                Observation::count(claimed as u64, WARP.into())
            },
        )
    };
    let experiments = [
        max("max_by_int")
            .expecting(Behaviour::WrongResult)
            .named("max-by-int")
            .because("Negative floats are ordered in the reverse of their bits, so an integer maximum finds their minimum."),
        max("max_mended").named("max-mended").because("`fetch_max` on an `Atomic<f32>` is right for either sign."),
        multiply("multiply_until_equal")
            .stalling_on(Rule::FloatCompare)
            .rescued_by(0, 0..=0)
            .named("multiply-until-equal")
            .because("The loop ends when two floats are equal, and this word holds a NaN."),
        multiply("multiply_mended").named("multiply-mended").because("The library's loop compares bits."),
        claim("claim_misaligned")
            .expecting(Behaviour::Failed)
            .named("claim-misaligned")
            .because("A 32-bit compare-and-swap is given the address of a byte."),
        claim("claim_mended").named("claim-mended").because("A packed byte is swapped through the aligned word that holds it."),
        Experiment::counting(Job::new("barrier_while_held", 1, 2 * WARP, [word(), word()]), 1, 2 * WARP)
            .rescued_by(0, UNLOCKED)
            .named("barrier-while-held")
            .because("The holder waits at the barrier for threads that wait for its lock."),
        counting_under_mutex("barrier_mended", 1, 2 * WARP).named("barrier-mended").because("The barrier comes after the lock is released."),
    ];
    Topic::new(
        "any-op",
        "Operations that people build from compare-and-swap, and how they go wrong.",
        experiments,
    )
    .reported(
        "Many separate questions. These kernels are our reconstructions of four of their faults.",
    )
}
