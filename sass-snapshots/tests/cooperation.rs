//! The known ways to hang at a barrier, written in Rust. Each does not compile, or the checker finds it.

use rayon::prelude::*;
use warplock_review::{Input, Reviewer};
use warplock_sass::Verdict;
use warplock_toolchain::{Error, Source, Toolchain};

/// `shape` is the size of a block, and after a comma the attribute's options. `text` is any parameters, each after
/// `#[shared…]` and before `;`, and then the body.
fn source(shape: &str, text: &str) -> Source {
    let (threads, options) = shape.split_once(',').unwrap_or((shape, ""));
    let (mut parameters, mut body) = (String::new(), text);
    while body.starts_with("#[shared") {
        let (parameter, rest) = body.split_once(';').unwrap();
        (parameters, body) = (format!("{parameters}, {parameter}"), rest.trim_start());
    }
    let text = format!(
        "#![no_std]
        #![allow(unused)]
        use warplock_device::{{atomic::{{*, Ordering::*}}, group::*, memory::*, pipeline::*, sync::*, kernel, ptx}};
        #[kernel({options})]
        pub fn k(block: &mut ThreadBlock<{threads}>, out: &[Atomic<u32>; 1024], data: &[u32; 128], n: u32 {parameters}) {{
            {body}
        }}"
    );
    Source::rust("cooperation", text)
}

/// All that rustc says against it.
fn refusal(target: &str, shape: &str, body: &str) -> String {
    match Toolchain::new().unwrap().compile(&source(shape, body), target.parse().unwrap()) {
        Err(Error::Rejected(rejection)) => rejection.to_string(),
        other => panic!("{target} took `{body}`: {:?}", other.map(drop)),
    }
}

/// The rules that it breaks, or else its verdict.
fn outcome(shape: &str, body: &str) -> String {
    let reviewer = Reviewer::new(Toolchain::new().unwrap()).targets(["sm_90a".parse().unwrap()]);
    let review = reviewer
        .review(&Input::from(source(shape, body)))
        .unwrap_or_else(|error| panic!("{error}"));
    let kernel = &review.kernels()[0];
    match kernel.findings().first() {
        Some(finding) => finding.rule().name().into(),
        None if kernel.verdict() == Verdict::Clean => "clean".into(),
        None => review.to_string(),
    }
}

fn check(cases: &[(&str, &str, &str, &str)]) {
    let wrong = cases.par_iter().filter_map(|&(name, shape, body, expected)| {
        let found = outcome(shape, body);
        (found != expected).then(|| format!("{name}: {found}, and not {expected}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn these_faults_do_not_compile() {
    let cases = [
        (
            "a role waits for the block",
            "block.split(128, |_| block.sync(), |_| ())",
            "requires unique access",
        ),
        (
            "a role waits for the cluster",
            "block.split(128, |role| role.cluster_sync(), |_| ())",
            "no method named `cluster_sync`",
        ),
        (
            "a consumer waits for the block",
            "#[shared] ring: Pipeline<u32, 4, 2>; ring.run(block, |_, _| (), |_, _| block.sync())",
            "requires unique access",
        ),
        (
            "two arrivals in the cluster with no wait between",
            "block.cluster_sync_around(|| block.cluster_sync())",
            "requires unique access",
        ),
        (
            "two arrivals in one phase",
            "#[shared] mut barrier: Participant; barrier.sync_around(|| barrier.sync())",
            "more than once",
        ),
        (
            "an mbarrier that the entry has not initialised",
            "Barrier::<Block>::scoped(160).arrive_and_wait()",
            "WiderThanBlock",
        ),
        (
            "a stage is read after its release",
            "#[shared] ring: Pipeline<u32, 4, 2>;
            ring.run(block, |_, _| (), |consumer, _| {
                let stage = consumer.wait().unwrap(); let kept = &stage[0]; drop(stage); _ = *kept + 1
            })",
            "cannot move out of `stage`",
        ),
        (
            "a first tile that may not exist",
            "#[shared] ring: Pipeline<u32, 4, 2>; ring.run(block, |_, _| (), |consumer, _| _ = consumer.wait()[0])",
            "cannot index into a value of type `Option",
        ),
        (
            "a copy outlives its source",
            "#[shared] ring: Pipeline<u32, 4, 2>;
            ring.run(block, |producer, _| { let own = [n; 4]; producer.acquire().unwrap().copy(&own) }, |_, _| ())",
            "E0597",
        ),
        (
            "another block takes a lock of block scope",
            "#[shared] lock: &Distributed<Mutex<u32, Block>>;",
            "need the scope `Cluster`",
        ),
        (
            "another block takes a lock of block scope that is inside one of cluster scope",
            "#[shared] lock: &Distributed<RwLock<Mutex<u32, Block>, Cluster>>;",
            "must be `Copy`",
        ),
        (
            "two variables are the dynamic shared memory",
            "#[shared] a: &[Atomic<u32, Block>]; #[shared] b: &[Atomic<u32, Block>];",
            "declare one slice",
        ),
    ];
    cases.par_iter().for_each(|(fault, body, reason)| {
        let said = refusal("sm_90", "160", body);
        assert!(said.contains(reason), "{fault}: {said}");
    });
}

#[test]
fn what_a_target_lacks_is_refused_with_the_one_that_has_it() {
    let cases = [
        ("sm_61", "64", "#[shared] mut barrier: Participant; barrier.sync()", "sm_70"),
        ("sm_61", "64", "#[shared(count = 1)] latch: &Latch<Block>; latch.wait()", "sm_70"),
        ("sm_61", "64", "#[shared] ring: Pipeline<u32, 4, 2>;", "sm_70"),
        ("sm_75", "64", "ptx::cp_async_commit_group()", "sm_80"),
        ("sm_75", "64", "unsafe { ptx::redux_xor(1, n) };", "sm_80"),
        ("sm_89", "64", "ptx::fence_proxy_async()", "sm_90"),
        ("sm_89", "64", "block.cluster_sync()", "sm_90"),
        ("sm_89", "64", "#[shared] v: &Distributed<Atomic<u32>>; v.of(0);", "sm_90"),
        ("sm_89", "0, cluster = 2", "", "sm_90"),
        ("sm_90", "128", "unsafe { ptx::setmaxnreg_dec::<24>() }", "sm_90a"),
    ];
    cases.par_iter().for_each(|(target, shape, body, needed)| {
        let said = refusal(target, shape, body);
        assert!(said.contains(&format!("PTX target {needed}")), "`{body}` on {target}: {said}");
    });
}

/// rustc tells the library nothing of these.
#[test]
fn the_newest_targets_have_what_the_older_do() {
    for target in ["sm_103", "sm_120f", "sm_121"] {
        let source = source("0, cluster = 2", "#[shared] mut barrier: Participant; barrier.sync()");
        let ptx = Toolchain::new().unwrap().compile(&source, target.parse().unwrap()).unwrap();
        assert!(ptx.text().contains("mbarrier.try_wait"), "{target}");
        assert!(ptx.text().contains(&format!(".target {target}\n")), "{target}");
    }
}

/// A barrier does not order a bulk copy with ordinary accesses.
#[test]
fn a_pipeline_has_a_proxy_fence_before_each_copy_and_each_release() {
    let body = "#[shared] ring: Pipeline<u32, 128, 2>;
        ring.run(
            block,
            |producer, _| while let Some(mut stage) = producer.acquire() {
                ptx::print!(\"a write\");
                stage.copy(data)
            },
            |consumer, _| while let Some(stage) = consumer.wait() { out[0].store_max(stage[0], Relaxed) },
        )";
    let source = source("64", body);
    let ptx = Toolchain::new().unwrap().compile(&source, "sm_90".parse().unwrap()).unwrap();
    let between = |first, second| {
        let (_, rest) = ptx.text().split_once(first).unwrap();
        rest.split_once(second).unwrap().0
    };
    assert!(between("call.uni", "cp.async.bulk").contains("fence.proxy.async.global;"));
    assert!(between(".max.u32", "mbarrier.arrive").contains("fence.proxy.async.shared::cta;"));
}

/// In CUDA each of these is a fault.
#[test]
fn the_types_do_what_these_kernels_leave_out() {
    check(&[
        (
            "a block exits while its peer reads its memory",
            "32, cluster = 2",
            "#[shared] v: &Distributed<Atomic<u32, Cluster>>;
            if ptx::cluster_rank() == 1 { out[0].store(v.of(0).load(Relaxed), Relaxed) }",
            "clean",
        ),
        (
            "threads return before a sum",
            "128",
            "if block.rank() >= n { return } out[0].store(block.sum(data[0] as f32) as u32, Relaxed)",
            "clean",
        ),
        (
            "a warp returns before a barrier, which is used at once",
            "128",
            "#[shared] mut barrier: Participant; if block.rank() >= 96 { return } barrier.sync(); out[0].store(1, Relaxed)",
            "clean",
        ),
        (
            "the consumers want a tile more than the producer has",
            "160",
            "#[shared] ring: Pipeline<u32, 128, 2>;
            ring.run(
                block,
                |producer, _| for _ in 0..n { if let Some(mut stage) = producer.acquire() { stage.copy(data) } },
                |consumer, _| for _ in 0..=n { if let Some(stage) = consumer.wait() { out[0].store(stage.len() as u32, Relaxed) } },
            )",
            "clean",
        ),
    ]);
}

#[test]
fn the_checker_finds_the_faults_that_safe_code_can_have() {
    check(&[
        (
            "an mbarrier expects every thread, and one lane of each warp comes",
            "128",
            "#[shared(count = 128)] barrier: &Barrier<Block>; if ptx::lane_id() == 0 { barrier.arrive(); } barrier.phase(false).wait()",
            "barrier-deadlock",
        ),
        (
            "a warp forgets its part in a barrier",
            "128",
            "#[shared] mut barrier: Participant; if block.rank() >= 96 { core::mem::forget(barrier) } else { barrier.sync() }",
            "barrier-deadlock",
        ),
        (
            "a wait for the wrong phase",
            "64",
            "#[shared(count = 32)] full: &Barrier<Block>; #[shared(count = 32)] empty: &Barrier<Block>;
            if block.rank() < 32 { empty.phase(false).wait(); full.arrive(); } else { full.phase(false).wait(); empty.arrive(); }",
            "barrier-deadlock",
        ),
        (
            "some threads wait for the block, and the rest for them",
            "160",
            "#[shared(count = 128)] done: &Latch<Block>; if block.rank() < 128 { block.sync(); done.count_down(1) } else { done.wait() }",
            "barrier-deadlock",
        ),
        (
            "some threads wait for the cluster, and the rest for them",
            "160, cluster = 2",
            "#[shared(count = 128)] done: &Latch<Block>;
            if block.rank() < 128 { block.cluster_sync(); done.count_down(1) } else { done.wait() }",
            "barrier-deadlock",
        ),
        (
            "a shuffle in a branch that splits a warp",
            "224",
            "let rank = block.rank();
            if rank < 196 { out[rank as usize].store(block.warp().broadcast(rank, rank ^ 1), Relaxed) }
            block.sync(); out[256].store(out[1].load(Relaxed), Relaxed)",
            "barrier-deadlock",
        ),
        (
            "the even lanes wait for the block, and the odd ones for the warp",
            "32",
            "if block.rank() % 2 == 0 { block.sync() } block.warp().sync(); out[0].store(1, Relaxed)",
            "barrier-deadlock",
        ),
    ]);
}

#[test]
fn the_checker_finds_those_that_take_unsafe_code() {
    let copy = |expect: &str| {
        format!(
            "#[shared(count = 1)] full: &Barrier<Block>; #[shared] tile: &[Atomic<u64, Block>];
            if block.rank() == 0 {{ unsafe {{
                ptx::fence_proxy_async();
                ptx::{expect};
                ptx::cp_async_bulk_load(tile.as_ptr().cast_mut().cast(), data.as_ptr().cast(), 512, full.as_ptr());
            }} }}
            full.phase(false).wait()"
        )
    };
    check(&[
        ("a right copy", "128", &copy("mbarrier_arrive_expect_tx(full.as_ptr(), 512)"), "clean"),
        ("too few bytes", "128", &copy("mbarrier_arrive_expect_tx(full.as_ptr(), 1024)"), "barrier-deadlock"),
        ("no arrival", "128", &copy("mbarrier_expect_tx(full.as_ptr(), 512)"), "barrier-deadlock"),
        (
            "no barrier after the initialisation",
            "128",
            "let word = ptx::shared!(u64);
            unsafe {
                if block.rank() == 0 { ptx::mbarrier_init(word, 128) }
                ptx::mbarrier_arrive(word, 1);
                while !ptx::mbarrier_try_wait_parity(word, false) {}
            }",
            "barrier-misuse",
        ),
        (
            "a role counts the whole block",
            "256",
            "unsafe {
                if block.rank() < 128 { ptx::barrier_sync(1, Some(256)); ptx::barrier_arrive(2, 256) }
                else { ptx::barrier_sync(2, Some(256)) }
            }",
            "barrier-deadlock",
        ),
        (
            "a role arrives twice before the other comes",
            "256",
            "unsafe {
                for _ in 0..2 { if block.rank() < 128 { ptx::barrier_arrive(1, 256) } else { ptx::barrier_sync(1, Some(256)) } }
                ptx::barrier_sync(2, Some(256))
            }",
            "barrier-deadlock",
        ),
        (
            "half the lanes come to an aligned barrier",
            "256",
            "unsafe { if block.rank() % 2 == 0 { ptx::sync_threads(); out[0].store(1, Relaxed) } ptx::sync_threads() }",
            "barrier-misuse",
        ),
        (
            "more registers than the block has",
            "384, blocks_per_sm = 1",
            "unsafe { if block.rank() < 128 { ptx::setmaxnreg_dec::<40>() } else { ptx::setmaxnreg_inc::<240>() } }
            block.sync(); out[0].store(1, Relaxed)",
            "barrier-deadlock",
        ),
        (
            "a block exits while its peer reads its memory",
            "32, cluster = 2",
            "let v = ptx::shared!(u32); block.cluster_sync();
            if ptx::cluster_rank() == 1 { out[0].store(unsafe { *ptx::mapa(v, 0) }, Relaxed) }",
            "barrier-misuse",
        ),
    ]);
}
