//! What a target refuses, what the stack costs, and what the checker makes of the CAS loop.

use itertools::Itertools;
use warplock_review::{Input, Reviewer};
use warplock_sass::{Listing, Verdict};
use warplock_toolchain::{Error, Target, Toolchain};

use crate::{kernel, module, target};

#[test]
fn what_a_target_lacks_is_refused_with_the_reason() {
    let toolchain = Toolchain::new().unwrap();
    for (refuser, accepter, parameter, body, reason) in [
        (
            "sm_89",
            Some("sm_90"),
            "&Atomic<u128>",
            "a.load(Relaxed)",
            "128-bit atomics need PTX target sm_90",
        ),
        (
            "sm_89",
            Some("sm_90"),
            "&Atomic<i128>",
            "a.fetch_max(1, Relaxed)",
            "128-bit atomics need",
        ),
        (
            "sm_89",
            Some("sm_90"),
            "&Atomic<ArgMin<f64>>",
            "a.fetch_min(ArgMin::new(1.0, 0), Relaxed)",
            "128-bit",
        ),
        ("sm_89", Some("sm_90"), "u32", "fence(SeqCst, Cluster)", "`Cluster` needs sm_90"),
        (
            "sm_89",
            Some("sm_90"),
            "&Atomic<u32, Cluster>",
            "a.load(Relaxed)",
            "`Cluster` needs sm_90",
        ),
        ("sm_52", Some("sm_60"), "&Atomic<u32, System>", "a.load(Relaxed)", "`System` needs sm_60"),
        ("sm_60", Some("sm_75"), "u32", "ptx::nanosleep(a)", "`nanosleep` needs PTX target sm_70"),
        (
            "sm_60",
            Some("sm_75"),
            "u32",
            "unsafe { ptx::match_any(1, a) }",
            "`match.sync` needs PTX target sm_70",
        ),
        ("sm_90", None, "&Atomic<[u8; 3]>", "a.load(Relaxed)", "must have 1, 2, 4, 8 or 16 bytes"),
        ("sm_90", None, "&Atomic<[u32; 2]>", "a.load(Relaxed)", "must be aligned to its size"),
        (
            "sm_90",
            None,
            "&PackedArray<u8, 5>",
            "a[4].load(Relaxed)",
            "must fill whole 32-bit words",
        ),
    ] {
        let source = module(&kernel("refused", &format!("a: {parameter}"), body));
        let Err(Error::Rejected(rejection)) = toolchain.compile(&source, target(refuser)) else {
            panic!("{refuser} took `{body}` on {parameter}");
        };
        assert!(rejection.reason().contains(reason), "{parameter}: {}", rejection.reason());
        if let Some(accepter) = accepter {
            toolchain.build(&source, target(accepter)).unwrap();
        }
    }
}

#[test]
fn the_stack_costs_one_test_and_none_where_the_space_is_known() {
    let (native, looped) = ("fetch_xor(1, Relaxed)", "fetch_saturating_add(1, Relaxed)");
    let source = module(&[
        kernel("unknown", "a: &&Atomic<u32>", &format!("a.{native}")),
        kernel("unknown_loop", "a: &&Atomic<u32>", &format!("a.{looped}")),
        kernel("global", "a: &Atomic<u32>", &format!("a.{native}; a.{looped}")),
        kernel("local", "i: usize, out: &mut u32", &format!("*out = [1, 2].map(Atomic::<u32>::new)[i].{native}")),
        format!("#[warplock_device::kernel] pub fn shared(#[shared] a: &Atomic<u32, Block>) {{ a.{native}; a.{looped}; }}"),
    ].concat());
    let toolchain = Toolchain::new().unwrap();
    for name in ["compute_52:sm_75", "sm_90"] {
        let text = toolchain.disassemble(&toolchain.build(&source, target(name)).unwrap()).unwrap();
        let listing = Listing::parse(&text).unwrap();
        let found = listing.kernels().map(|entry| {
            let kernel = entry.read();
            let count = |opcode| {
                kernel.instructions().iter().filter(|it| it.text().contains(opcode)).count()
            };
            (entry.symbol(), count("QSPC"), count("ATOM") > 0)
        });
        let expected = [
            ("global", 0, true),
            ("local", 0, false),
            ("shared", 0, true),
            ("unknown", 1, true),
            ("unknown_loop", 1, true),
        ];
        assert_eq!(found.sorted().collect_vec(), expected, "{name}");
    }
}

#[test]
fn the_checker_finds_nothing_in_any_cas_loop_on_any_target() {
    let loops = [
        ("merged", "&Atomic<u32>", "a.fetch_saturating_add(x, Relaxed)"),
        ("bytes", "&PackedAtomic<u8>", "a.fetch_add(x as u8, AcqRel)"),
        ("replayed", "&Atomic<f64>", "a.fetch_mul(x.into(), Relaxed)"),
        ("half", "&PackedAtomic<f16>", "a.fetch_max(f16::from_bits(x as u16), Acquire)"),
        (
            "closure",
            "&Atomic<u64>",
            "a.fetch_update(SeqCst, Acquire, |old| old.checked_sub(x.into())).is_ok()",
        ),
        ("anywhere", "&&Atomic<i32>", "a.fetch_nand(x as i32, Release)"),
        (
            "in_block",
            "&[Atomic<i64, Block>; 256]",
            "a[ptx::block_idx().x as usize].fetch_mul(x.into(), Relaxed)",
        ),
        (
            "byte_cas",
            "&PackedAtomic<u8>",
            "a.compare_exchange(0, x as u8, Relaxed, Relaxed).is_ok()",
        ),
        ("float_max", "&Atomic<f32>", "a.fetch_max(f32::from_bits(x), Relaxed)"),
    ];
    let kernels = loops.map(|(name, atomic, call)| {
        let body = format!(
            "let x = ptx::thread_idx().x; unsafe {{ *out.add(x as usize).cast() = {call} }}"
        );
        kernel(name, &format!("a: {atomic}, out: *mut u64"), &body)
    });
    let reviewer = Reviewer::new(Toolchain::new().unwrap()).targets(Target::MATRIX.iter().copied());
    let review = reviewer.review(&Input::from(module(&kernels.concat()))).unwrap();
    assert_eq!(review.kernels().len(), loops.len() * Target::MATRIX.len());
    assert!(review.kernels().iter().all(|kernel| kernel.verdict() == Verdict::Clean), "{review}");
}
