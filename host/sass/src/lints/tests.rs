//! Each rule on the smallest kernel that breaks it, and on the nearest one that does not.

use itertools::Itertools;
use proptest::prelude::*;

use crate::testing::{kernel, listing, seeded};
use crate::{Analysis, Listing, Mark, Options, PtxModule, Verdict};

/// Each stands for these instructions. The lock is at `R2`, and its data at `R6`.
const MACROS: [(&str, &str); 8] = [
    (
        "START",
        "LDC.64 R2, c[0x0][0x210]; LDC.64 R6, c[0x0][0x218]; MOV R5, 0x1; S2R R9, SR_TID.X; ISETP.NE.AND P6, PT, R9, RZ, PT",
    ),
    ("ALONE", "@P6 EXIT"),
    ("TRY2", "ATOMG.E.CAS.STRONG.GPU PT, R0, [R2+0x8], RZ, R5; ISETP.NE.AND P0, PT, R0, RZ, PT"),
    ("TRY", "ATOMG.E.CAS.STRONG.GPU PT, R0, [R2], RZ, R5; ISETP.NE.AND P0, PT, R0, RZ, PT"),
    ("PEEK", "LDG.E.STRONG.SYS R0, [R2]; ISETP.EQ.AND P0, PT, R0, RZ, PT"),
    ("WORK", "CCTL.IVALL; LDG.E R8, [R6]; IADD3 R8, R8, 0x1, RZ; STG.E [R6], R8; MEMBAR.SC.GPU"),
    ("FREE2", "ATOMG.E.EXCH.STRONG.GPU PT, RZ, [R2+0x8], RZ"),
    ("FREE", "ATOMG.E.EXCH.STRONG.GPU PT, RZ, [R2], RZ"),
];

const SPIN: &str = "BSSY B0, ->b; a: TRY; @P0 BRA ->a; BSYNC B0; b: WORK; FREE";

/// The rule that each kernel breaks, if any.
const CASES: [(&str, &str); 28] = [
    ("warp-deadlock", SPIN),
    ("", "BSSY B0, ->b; a: YIELD; TRY; @P0 BRA ->a; BSYNC B0; b: WORK; FREE"),
    (
        "warp-deadlock",
        "BSSY B0, ->b; a: @P6 NANOSLEEP 0x10; TRY; @P0 BRA ->a; BSYNC B0; b: WORK; FREE",
    ),
    ("", "ALONE; a: TRY; @P0 BRA ->a; WORK; FREE"),
    (
        "",
        "MOV R1, 0x1; a: TRY; BSSY B0, ->c; @P0 BRA ->b; WORK; FREE; MOV R1, RZ; b: BSYNC B0; c: ISETP.NE.AND P1, PT, R1, RZ, PT; @P1 BRA ->a",
    ),
    (
        "warp-deadlock",
        "BSSY B0, ->c; @!P6 BRA ->b; a: PEEK; @P0 BRA ->a; b: BSYNC B0; c: @!P6 STG.E.STRONG.SYS [R2], R5",
    ),
    ("", "@!P6 STG.E.STRONG.SYS [R2], R5; BSSY B0, ->b; a: PEEK; @P0 BRA ->a; BSYNC B0; b: NOP"),
    ("sync-while-held", "a: YIELD; TRY; @P0 BRA ->a; WORK; BAR.SYNC 0x0; FREE"),
    ("sync-while-held", "a: YIELD; TRY; @P0 BRA ->a; WORK; WARPSYNC 0xffffffff; FREE"),
    ("", "a: YIELD; TRY; @P0 BRA ->a; WORK; VOTE.ANY R1, PT, PT; WARPSYNC R1; FREE"),
    ("", "@P6 BRA ->b; a: TRY; @P0 BRA ->a; b: BAR.SYNC 0x0; WORK; BAR.SYNC 0x0; ALONE; FREE"),
    ("relock", "ALONE; a: TRY; @P0 BRA ->a; b: TRY; @P0 BRA ->b; WORK; FREE"),
    ("", "ALONE; a: TRY; @P0 BRA ->a; WORK; FREE; b: TRY; @P0 BRA ->b; WORK; FREE"),
    (
        "lock-leak",
        "ALONE; a: TRY; @P0 BRA ->a; WORK; ISETP.EQ.AND P1, PT, R8, 0x9, PT; @P1 EXIT; FREE",
    ),
    (
        "",
        "ALONE; a: TRY; @P0 BRA ->a; WORK; ISETP.EQ.AND P1, PT, R8, 0x9, PT; @P1 BPT.TRAP 0x1; FREE",
    ),
    ("warp-deadlock", "@P6 BRA ->b; a: PEEK; @P0 BRA ->a; EXIT; b: STG.E.STRONG.SYS [R2], R5"),
    ("", "@!P6 BRA ->b; a: PEEK; @P0 BRA ->a; EXIT; b: STG.E.STRONG.SYS [R2], R5"),
    (
        "sync-while-held",
        "MOV R1, RZ; a: ISETP.NE.AND P1, PT, R1, RZ, PT; @P1 BRA ->b; TRY; SEL R1, RZ, 0x1, P0; b: ISETP.NE.AND P1, PT, R1, RZ, PT; VOTE.ALL P1, P1; @!P1 BRA ->a; WORK; FREE",
    ),
    (
        "",
        "LDG.E R0, [R2]; VIMNMX.U32 R0, R0, 0x2, PT; ISETP.GE.U32.AND P0, PT, R0, 0x4, PT; @!P0 EXIT; a: BRA ->a",
    ),
    ("dead-spin", "LDG.E R0, [R2]; ISETP.EQ.AND P0, PT, R0, RZ, PT; a: @P0 BRA ->a"),
    (
        "stale-expected",
        "LDG.E R4, [R2]; IADD3 R5, R4, 0x1, RZ; a: ATOMG.E.CAS PT, R0, [R2], R4, R5; ISETP.NE.AND P0, PT, R0, R4, PT; @P0 BRA ->a",
    ),
    (
        "float-compare",
        "LDG.E R4, [R2]; a: FADD R5, R4, 1; ATOMG.E.CAS PT, R0, [R2], R4, R5; FSETP.NEU.AND P0, PT, R0, R4, PT; MOV R4, R0; @P0 BRA ->a",
    ),
    (
        "local-atomic",
        "LDC R1, c[0x0][0x28]; IADD3 R2, R1, c[0x0][0x20], RZ; ATOM.E.ADD PT, R0, [R2], R5",
    ),
    (
        "",
        "LDC R1, c[0x0][0x28]; IADD3 R2, R1, c[0x0][0x20], RZ; QSPC.E.L P0, RZ, [R2]; @!P0 ATOM.E.ADD PT, R0, [R2], R5",
    ),
    ("missing-fence", "ALONE; a: TRY; @P0 BRA ->a; WORK; STG.E [R6], RZ; FREE"),
    (
        "narrow-scope",
        "ALONE; a: TRY; @P0 BRA ->a; MEMBAR.SC.CTA; STG.E [R6], RZ; MEMBAR.SC.CTA; FREE",
    ),
    (
        "lock-order",
        "ALONE; a: TRY; @P0 BRA ->a; b: TRY2; @P0 BRA ->b; FREE2; FREE; c: TRY2; @P0 BRA ->c; d: TRY; @P0 BRA ->d; FREE; FREE2",
    ),
    ("", "ALONE; a: TRY; @P0 BRA ->a; b: TRY2; @P0 BRA ->b; WORK; FREE2; FREE"),
];

fn expand(code: &str) -> String {
    MACROS
        .iter()
        .fold(format!("START; {code}; EXIT"), |code, (name, body)| code.replace(name, body))
}

fn analyse(code: &str, options: &Options<'_>) -> Analysis {
    kernel(90, &expand(code)).analyse(options)
}

fn rules(analysis: &Analysis) -> String {
    assert_eq!(analysis.unknown_reason(), None);
    analysis.findings().iter().map(super::super::finding::Finding::rule).dedup().join(",")
}

#[test]
fn each_fault_gets_its_rule_alone() {
    for (expected, code) in CASES {
        assert_eq!(rules(&analyse(code, &Options::default())), expected, "{code}");
    }
}

#[test]
fn a_deadlock_names_its_places_and_its_remedy() {
    let kernel = kernel(75, &expand(SPIN));
    let analysis = kernel.analyse(&Options { ptx_target: Some(52), ..Options::default() });
    let [finding] = analysis.findings() else { panic!("one finding") };
    let places = finding.labels().iter().map(|label| {
        let text = kernel.instructions()[label.instruction()].text();
        (text.split(".STRONG").next().unwrap(), analysis.marks(label.instruction()).next().unwrap())
    });
    let expected = [
        ("ATOMG.E.CAS", Mark::Acquire),
        ("BSYNC B0", Mark::Reconvergence),
        ("ATOMG.E.EXCH", Mark::Release),
    ];
    assert_eq!(places.collect_vec(), expected);
    assert_eq!(
        finding.remedy(),
        "built from PTX for sm_52: pass -arch=sm_75 (a block of 1024 threads was assumed: give the real one with --block)"
    );
}

#[test]
fn the_token_stack_parks_lanes_too() {
    let start = "MOV R2, c[0x0][0x140]; MOV R5, 0x1";
    let (attempt, free) = (
        "ATOM.E.CAS R0, [R2], RZ, R5; ISETP.NE.AND P0, PT, R0, RZ, PT",
        "ATOM.E.EXCH RZ, [R2], RZ",
    );
    let spin = format!("{start}; SSY ->b; a: {attempt}; @P0 BRA ->a; SYNC; b: {free}; EXIT");
    let in_loop =
        format!("{start}; a: SSY ->b; {attempt}; @P0 SYNC; {free}; SYNC; b: @P0 BRA ->a; EXIT");
    let found = [spin, in_loop].map(|code| rules(&kernel(61, &code).analyse(&Options::default())));
    assert_eq!(found, ["warp-deadlock", ""]);
}

#[test]
fn the_launch_shape_can_break_an_election() {
    let options = Options { block: "8,8".parse().ok(), ..Options::default() };
    assert_eq!(rules(&analyse(&format!("ALONE; {SPIN}"), &options)), "warp-deadlock");
}

#[test]
fn a_wait_that_only_the_ptx_has_was_removed() {
    let ptx = PtxModule::parse(
        ".entry test() { L: ld.global.u32 %r1, [%rd1]; setp.eq.s32 %p1, %r1, 0; @%p1 bra L; ret; }",
    );
    let options = Options { ptx: Some(&ptx), ..Options::default() };
    assert_eq!(rules(&analyse("STG.E [R6], R5", &options)), "wait-removed");
    assert_eq!(
        rules(&analyse(
            "a: LDG.E R0, [R2]; ISETP.EQ.AND P0, PT, R0, RZ, PT; @P0 BRA ->a",
            &options
        )),
        ""
    );
}

#[test]
fn what_cannot_be_followed_is_never_clean() {
    for (code, reason) in [
        ("FROB R0, R1", "FROB is not known"),
        ("CALL.ABS.NOINC R2", "through a pointer"),
        ("CALL.ABS.NOINC `(lock)", "`lock`, which is not in this binary"),
        ("BPT.TRAP 0x1", "only traps"),
    ] {
        let analysis = analyse(code, &Options::default());
        assert_eq!(analysis.verdict(), Verdict::Unknown, "{code}");
        assert!(analysis.unknown_reason().unwrap().contains(reason), "{analysis:?}");
    }
    assert_eq!(kernel(35, "EXIT").analyse(&Options::default()).verdict(), Verdict::Unknown);
}

/// What a mangled listing has in place of a word.
const SCRAPS: [&str; 24] = [
    "",
    "R254",
    "UR79",
    "P6",
    "!PT",
    "RZ",
    "0x0",
    "-0x80000000",
    "0xffffffffffffffff",
    "[R1+0x7]",
    "c[0x0][0x28]",
    "`(.a)",
    "`(.b)",
    "BRA",
    "CALL.REL",
    "RET",
    "SYNC",
    "BRX",
    "STL.U16",
    "LDL.128",
    "ATOMS.CAST.SPIN.64",
    "@P0",
    "é",
    "\n.a:\n",
];

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn mangled_listings_get_an_answer(
        parts in prop::collection::vec(prop::sample::select(&CASES[..]), 1..3),
        architecture in prop::sample::select(&[61, 90][..]),
        edits in prop::collection::vec((any::<[prop::sample::Index; 2]>(), prop::option::of(prop::sample::select(&SCRAPS[..]))), 1..6),
    ) {
        let text = listing(architecture, &expand(&parts.iter().map(|(_, code)| code).join("; ")));
        let mut words = text.split(' ').collect_vec();
        for (places, scrap) in edits {
            let [to, from] = places.map(|place| place.index(words.len()));
            words[to] = scrap.unwrap_or(words[from]);
        }
        let text = words.join(" ");
        let ptx = PtxModule::parse(&text);
        for kernel in Listing::parse(&text).iter().flat_map(Listing::kernels).map(|entry| entry.read()) {
            let count = kernel.instructions().len();
            let analysis = kernel.analyse(&Options { ptx: Some(&ptx), ..Options::default() });
            prop_assert!(analysis.findings().iter().flat_map(crate::Finding::labels).all(|label| label.instruction() < count));
            prop_assert_eq!(kernel.blocks().iter().map(|block| block.instructions.len()).sum::<usize>(), count);
            prop_assert!(kernel.skeleton().lines().len() <= kernel.full_listing().lines().len());
        }
    }
}

#[test]
fn an_address_is_on_the_stack_however_much_is_added_to_it() {
    let sums = ["IADD3 R2, R2, R9, RZ"; 100].join("; ");
    let code = format!(
        "LDC R1, c[0x0][0x28]; IADD3 R2, R1, c[0x0][0x20], RZ; {sums}; ATOM.E.ADD PT, R0, [R2], R5"
    );
    assert_eq!(rules(&analyse(&code, &Options::default())), "local-atomic");
}
