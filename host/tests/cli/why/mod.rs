//! `warplock why`, on dumps from real GPUs. Running jobs are in [`live`] and [`transparency`].

mod live;
mod mock;
mod transparency;

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use assert_cmd::Command;
use itertools::Itertools;
use rayon::prelude::*;
use sass_cases::HungCase;
use serde_json::{Value, json};
use tempfile::TempDir;
use warplock_review::{DumpFile, Input, Reviewer};
use warplock_toolchain::Toolchain;

use crate::{check, refusal, stdout, warplock};

pub(crate) fn kernels() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../sass-cases/kernels")
}

pub(crate) fn unpack(name: &str, to: &Path) {
    let packed = File::open(kernels().join(format!("../dumps/{name}.nvcudmp.zst"))).unwrap();
    zstd::stream::copy_decode(packed, File::create(to).unwrap()).unwrap();
}

/// A fixture, unpacked under a name with a space.
struct Dump {
    folder: TempDir,
    file: PathBuf,
}

impl Dump {
    fn of(name: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("my core");
        unpack(name, &file);
        Self { folder, file }
    }

    fn why(&self) -> Command {
        let mut command = warplock();
        command.current_dir(kernels()).arg("why").arg(&self.file);
        command
    }

    fn json(&self, status: i32) -> Value {
        serde_json::from_str(&stdout(self.why().arg("--format=json"), status)).unwrap()
    }
}

#[test]
fn each_dump_is_explained_as_the_table_says() {
    let cases = HungCase::all().into_iter().filter(HungCase::is_kept).collect_vec();
    let wrong = cases
        .par_iter()
        .filter_map(|case| case.disagreement(&Dump::of(case.kernel).json(case.has_waits().into())));
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_wait_is_on_the_kernels_own_line_with_what_could_end_it() {
    let report = Dump::of("cycle").json(1);
    let [mbarrier, barrier] = [0, 1].map(|index| &report["kernels"][0]["waits"][index]);
    let line_of = |entry: &Value| {
        let text = fs::read_to_string(kernels().join(entry["file"].as_str().unwrap())).unwrap();
        text.lines().nth(entry["line"].as_u64().unwrap() as usize - 1).unwrap().trim().to_owned()
    };
    assert_eq!(report["schema"], 1);
    assert!(line_of(mbarrier).starts_with("mb_wait(&b"), "{mbarrier:#}");
    assert_eq!(mbarrier["calls"][0]["file"], "sync.cuh");
    assert_eq!(
        [barrier, &barrier["signals"][0], &mbarrier["signals"][0]].map(line_of),
        ["bar_sync(1, 96);", "bar_arrive(1, 96);", "mb_arrive(&b);"]
    );
    assert_eq!(
        json!([mbarrier["parity"], mbarrier["offset"], mbarrier["signals"][0]["groups"]]),
        json!([1, 0x400, [2]])
    );
}

#[test]
fn the_bytes_owed_and_a_spins_value_are_given() {
    let wait = |name| Dump::of(name).json(1)["kernels"][0]["waits"][0].clone();
    assert_eq!(wait("mbar_tx_bytes_bad")["owed"], 512);
    assert_eq!(wait("latch_bad")["value"], 32);
    for (name, words) in
        [("two_locks_with_memory", "which holds 33"), ("two_locks", "last read as 33")]
    {
        assert!(wait(name)["message"].as_str().unwrap().contains(words), "{:#}", wait(name));
    }
}

#[test]
fn a_dump_with_only_relocated_code_and_no_shared_memory_gives_the_waits_without_counts() {
    const CUBIN: u32 = 0x8000_0006;
    const SHARED_MEMORY: u32 = 0x8000_0004;
    let dump = Dump::of("cycle");
    let whole = dump.json(1);
    let mut bytes = fs::read(&dump.file).unwrap();
    let table = section_table(&bytes);
    for header in bytes[table..].chunks_mut(64) {
        if [CUBIN, SHARED_MEMORY]
            .map(u32::to_le_bytes)
            .iter()
            .any(|kind| header[4..].starts_with(kind))
        {
            header[4..8].fill(0);
        }
    }
    fs::write(&dump.file, bytes).unwrap();
    let [wait, known] =
        [dump.json(1), whole].map(|report| report["kernels"][0]["waits"][0].clone());
    assert_eq!(
        ["kind", "address", "line"].map(|it| &wait[it]),
        ["kind", "address", "line"].map(|it| &known[it])
    );
    assert_eq!((wait.get("arrived"), &known["arrived"]), (None, &json!(64)));
}

#[test]
fn memory_is_not_read_however_much_there_is() {
    let dump = Dump::of("cycle");
    // This takes no room, and reading it would take an hour.
    File::options().write(true).open(&dump.file).unwrap().set_len(1 << 40).unwrap();
    assert!(stdout(&mut dump.why(), 1).contains("a cycle"));
    assert!(stdout(&mut check(&dump.file), 1).contains("barrier-deadlock"));
}

#[test]
fn check_takes_the_launch_and_the_arguments_from_a_dump() {
    // With neither, this kernel's finding is only a `conditional-deadlock`.
    let dump = Dump::of("ring_zero_trip");
    let report: Value =
        serde_json::from_str(&stdout(check(&dump.file).args(["-k", "ring*", "--format=json"]), 1))
            .unwrap();
    assert_eq!(report["kernels"].as_array().unwrap().len(), 1);
    assert_eq!(report["kernels"][0]["findings"][0]["rule"], "barrier-deadlock");
}

#[test]
fn a_cut_or_foreign_dump_is_refused_in_a_line() {
    let dump = Dump::of("cycle");
    let whole = fs::read(&dump.file).unwrap();
    for length in [20, 64, 70_000, section_table(&whole), whole.len() - 1] {
        fs::write(&dump.file, &whole[..length]).unwrap();
        assert!(refusal(&mut dump.why()).contains("is cut short"), "{length}");
        assert!(refusal(&mut check(&dump.file)).contains("is cut short"), "{length}");
    }
    let program = fs::read("/bin/sh").unwrap();
    for foreign in [&b""[..], b"text", &program] {
        fs::write(&dump.file, foreign).unwrap();
        assert!(refusal(&mut dump.why()).contains("is not a GPU core dump"));
    }
    assert!(
        refusal(warplock().arg("why").arg(dump.folder.path())).contains("is not a GPU core dump")
    );
}

#[test]
fn no_damage_to_a_dump_causes_a_panic() {
    const ROUNDS: usize = 150;
    ["cycle", "cluster_role_bad", "two_locks", "in_a_callee"].par_iter().for_each(|name| {
        let dump = Dump::of(name);
        let review = Reviewer::new(Toolchain::new().unwrap())
            .kernel(name.to_string())
            .review(&Input::open(&dump.file).unwrap())
            .unwrap();
        let (whole, mut random) = (fs::read(&dump.file).unwrap(), fastrand::Rng::with_seed(1));
        // The tables follow the cubins.
        let tables = whole.windows(4).rposition(|it| it == b"\x7fELF").unwrap()..whole.len() - 4;
        let outcomes = (0..ROUNDS).map(|_| {
            let mut bytes = whole.clone();
            for _ in 0..random.usize(1..400) {
                let (at, any) = (random.usize(tables.clone()), random.u32(..));
                let word = random.choice([0, 1, 16, 32, 1024, u32::MAX, any]).unwrap();
                bytes[at..at + 4].copy_from_slice(&word.to_le_bytes());
            }
            fs::write(&dump.file, bytes).unwrap();
            DumpFile::open(&dump.file, &dump.file).unwrap().hang_of(&review.kernels()[0]).is_ok()
        });
        assert_eq!(
            outcomes.collect_vec().into_iter().unique().count(),
            2,
            "some are read, and some refused"
        );
    });
}

fn section_table(dump: &[u8]) -> usize {
    usize::from_le_bytes(dump[40..48].try_into().unwrap())
}

#[test]
fn a_dump_that_is_cut_while_it_is_open_is_an_error_and_not_a_signal() {
    let dump = Dump::of("cycle");
    let open = DumpFile::open(&dump.file, &dump.file).unwrap();
    File::options().write(true).open(&dump.file).unwrap().set_len(4096).unwrap();
    let error = Reviewer::new(Toolchain::new().unwrap()).explain(&open, None).unwrap_err();
    assert!(error.to_string().contains("is cut short"), "{error}");
}

#[test]
fn a_compressed_dump_gives_the_same_report() {
    let dump = Dump::of("cycle");
    let plain = dump.json(1);
    let gzip = Command::new("gzip").pipe_stdin(&dump.file).unwrap().unwrap().stdout;
    for packed in [fs::read(kernels().join("../dumps/cycle.nvcudmp.zst")).unwrap(), gzip] {
        fs::write(&dump.file, &packed).unwrap();
        assert_eq!(dump.json(1), plain);
        fs::write(&dump.file, &packed[..packed.len() / 2]).unwrap();
        assert!(refusal(&mut dump.why()).contains("is cut short"));
    }
}

#[test]
fn a_trap_is_on_its_own_line_and_not_on_that_of_the_next() {
    let report = Dump::of("trap").json(1);
    let (kernel, fault) = (&report["kernels"][0], &report["kernels"][0]["faults"][0]);
    // The line of `prices[day + 1]` in `gpu-tests/kernels/trap.rs`, when the dump was taken.
    assert_eq!(
        json!([kernel["state"], kernel["waits"], fault["message"], fault["line"]]),
        json!(["faulted", [], "lane 31 of warp 2 trapped", 12])
    );
}

#[test]
fn an_exception_is_on_the_instruction_that_raised_it() {
    let text = stdout(&mut Dump::of("illegal_address").why(), 1);
    for words in ["stopped on an illegal address", "out[TID] = work(n);", "STG.E", "it is not hung"]
    {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn an_idle_process_is_no_error_beside_others_and_decides_nothing_alone() {
    let [idle, stuck] = ["idle", "cycle"].map(Dump::of);
    assert!(stdout(idle.why().arg(&stuck.file), 1).contains("no kernel was running"));
    assert_eq!(idle.json(2)["processes"][0]["state"], "idle");
}

#[test]
fn a_dump_that_cannot_be_read_is_in_the_json_too() {
    let dump = Dump::of("cycle");
    fs::write(&dump.file, "text").unwrap();
    assert!(dump.json(2)["errors"][0].as_str().unwrap().contains("is not a GPU core dump"));
}
