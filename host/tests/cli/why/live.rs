//! Looks at running jobs, by attaching and through the driver's pipe.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use itertools::Itertools;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::mock::{Machine, Session, eventually, state};
use crate::{refusal, warplock};

/// Starts a rank for each dump, and kills them all as soon as one ends, as torchrun does.
const LAUNCHER: &str = r#"
    rank=0
    for dump; do RANK=$rank DUMP_SECONDS=$rank job $dump & ((rank++)); done
    wait -n; kill -KILL $(jobs -p)"#;

fn with_launcher(fixtures: &[&str]) -> Machine {
    let machine = Machine::with_dumps(fixtures);
    fs::write(machine.path("launcher"), LAUNCHER).unwrap();
    machine
}

fn read_json(file: &Path) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

/// The exit status and the report of `why --pid`.
fn look_at(machine: &Machine, job: &Session) -> (Option<i32>, Value) {
    let line = format!("warplock why --format json --pid {} > report", job.pid());
    (machine.start(&line).status(), read_json(&machine.path("report")))
}

fn of_each_process(report: &Value, field: &str) -> Value {
    report["processes"].as_array().unwrap().iter().map(|it| it[field].clone()).collect()
}

#[test]
fn two_looks_tell_stuck_from_healthy_and_leave_the_job_running() {
    let machine = Machine::with_dumps(&["cycle", "two_locks_with_memory", "idle", "trap"]);
    for (dumps, status, verdict) in [
        ("cycle cycle", 1, "stuck"),
        ("idle cycle", 1, "stuck"),
        ("cycle idle cycle", 1, "stuck"),
        ("two_locks_with_memory cycle", 0, "progressing"),
        ("cycle idle", 0, "idle"),
        ("trap idle", 1, "faulted"),
    ] {
        let mut job = machine.start(&format!("TMPDIR=/tmp exec job {dumps}"));
        let process = job.ready();
        let (found, report) = look_at(&machine, &job);
        assert_eq!((found, &report["processes"][0]["state"]), (Some(status), &json!(verdict)));
        assert_eq!(report["processes"][0]["pid"], process.as_raw());
        assert!(state(process).is_some() && !machine.path("saved").exists());
    }
    let mut folders = machine.temporary().read_dir().unwrap().map(|it| it.unwrap().path());
    assert!(folders.all(|it| it.read_dir().unwrap().count() == 1), "only the last dump is kept");
}

#[test]
fn the_rank_that_is_behind_is_named() {
    let machine = with_launcher(&["foreign_flag", "idle", "cycle", "trap"]);
    for (dumps, behind) in [
        ("foreign_flag idle foreign_flag", json!([false, true, false])),
        ("idle foreign_flag cycle", json!([false, false, true])),
        ("trap cycle", json!([true, false])),
        ("foreign_flag foreign_flag", json!([false, false])),
    ] {
        let mut job = machine.start(&format!("exec bash launcher {dumps}"));
        dumps.split(' ').for_each(|_| _ = job.ready());
        let (status, report) = look_at(&machine, &job);
        assert_eq!((status, of_each_process(&report, "behind")), (Some(1), behind), "{dumps}");
    }
}

#[test]
fn where_attaching_fails_one_line_says_why() {
    let machine = Machine::with_dumps(&["cycle"]);
    let refusal = |job: &Session| {
        let mut why =
            machine.start(&format!("warplock why --pid {} 2>&1; echo status $?", job.pid()));
        why.expect("status 2").lines().exactly_one().ok().unwrap().to_owned()
    };
    assert!(refusal(&machine.start("exec sleep 60")).contains("it has no CUDA context"));
    let mut job = machine.start("exec job cycle");
    job.ready();
    fs::write(machine.path("denied"), "").unwrap();
    assert!(refusal(&job).contains("ptrace: Operation not permitted; use sudo"));
    assert!(state(job.pid()).is_some());
    assert_eq!(machine.temporary().read_dir().unwrap().count(), 0);
}

#[test]
fn a_process_or_a_program_that_is_not_there_is_refused() {
    assert!(
        refusal(warplock().args(["why", "--pid", "2147483647"])).contains("there is no process")
    );
    assert!(refusal(warplock().args(["why", "--", "./absent"])).contains("cannot run ./absent"));
}

#[test]
fn ctrl_c_explains_the_job_and_then_lets_it_save_its_work() {
    let machine = Machine::with_dumps(&["cycle"]);
    let mut why = machine.start("exec warplock why --format json -- job cycle > report");
    why.ready();
    why.signal_group(Signal::SIGINT);
    why.expect("saved on INT");
    assert_eq!(why.status(), Some(1));
    assert_eq!(read_json(&machine.path("report"))["kernels"][0]["state"], "stuck");
}

#[test]
fn an_impatient_ctrl_c_cuts_the_looks_short_and_does_not_reach_the_job() {
    let machine = Machine::with_dumps(&["cycle"]);
    let mut shell = machine.log_in();
    shell.press("AFTER_SIGNAL='sleep 1; echo finished; exit' warplock why -- job cycle\n");
    shell.ready();
    shell.press("\x03");
    shell.expect("looking at the job");
    shell.press("\x03");
    shell.expect("a cycle");
    assert_eq!(shell.expect("finished").matches("saved on INT").count(), 1);
}

#[test]
fn a_stuck_job_that_outlives_its_signal_is_killed_at_the_next_ctrl_c_or_after_its_time() {
    let machine = Machine::with_dumps(&["cycle"]);
    let mut why = machine.start("AFTER_SIGNAL=: exec warplock why -- job cycle");
    let job = why.ready();
    why.signal_group(Signal::SIGINT);
    why.expect("Ctrl-C now kills it");
    assert!(state(job).is_some());
    why.signal_group(Signal::SIGINT);
    assert_eq!((why.status(), state(job)), (Some(1), None));

    let mut why =
        machine.start("AFTER_SIGNAL=: exec warplock why --after 3 --kill-after 1 -- job cycle");
    let job = why.ready();
    why.expect("saved on TERM");
    assert_eq!((why.status(), state(job)), (Some(1), None));
}

#[test]
fn a_healthy_job_has_all_the_time_it_needs_to_save() {
    let machine = Machine::with_dumps(&["idle"]);
    let line = "AFTER_SIGNAL='sleep 1; echo done; exit' exec warplock why --after 3 --kill-after 0 -- job idle";
    let mut why = machine.start(line);
    why.expect("done");
    assert_eq!(why.status(), Some(0));
}

#[test]
fn a_job_that_runs_elsewhere_only_gets_its_signal() {
    let machine = Machine::with_dumps(&[]);
    let client =
        "trap 'echo cancelled; exit' INT; echo ready $$; for _ in $(seq 600); do sleep 0.1; done";
    fs::write(machine.path("srun"), client).unwrap();
    let mut why = machine.start("exec warplock why -- sh srun");
    why.ready();
    why.signal_group(Signal::SIGINT);
    why.expect("no process of the job uses CUDA on this machine");
    why.expect("cancelled");
    assert_eq!(why.status(), Some(2));
}

#[test]
fn without_a_debugger_each_ranks_dump_is_whole_private_and_named() {
    let machine = with_launcher(&["idle", "foreign_flag"]).without_ptrace();
    let mut why = machine.start("exec warplock why -- bash launcher idle foreign_flag");
    let ranks = [why.ready(), why.ready()];
    why.signal(Signal::SIGINT);
    why.expect("the driver takes the dump, which aborts the process: cannot attach");
    let host = nix::unistd::gethostname().unwrap().into_string().unwrap();
    why.expect(&format!(
        " on {host}), GPU 0 (NVIDIA H100 80GB HBM3, PCI 00:06):\nno kernel was running"
    ));
    why.expect("behind: rank 0 (process ");
    assert_eq!(why.status(), Some(1));
    assert!(eventually(|| ranks.map(state) == [None, None]));

    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let folder = machine.temporary().read_dir().unwrap().exactly_one().unwrap().unwrap().path();
    let files = folder.read_dir().unwrap().map(|file| mode(&file.unwrap().path())).collect_vec();
    assert_eq!((mode(&folder), files), (0o700, vec![0o600; 2]));

    let again = crate::stdout(warplock().args(["why", "--format=json"]).arg(folder), 1);
    let again = serde_json::from_str(&again).unwrap();
    assert_eq!(
        ["rank", "host", "behind"].map(|field| of_each_process(&again, field)),
        [json!([0, 1]), json!([host, host]), json!([true, false])]
    );
}

#[test]
fn it_says_when_the_driver_writes_no_dump() {
    let machine = Machine::with_dumps(&[]).without_ptrace();
    let driver = r#"pipe=${CUDA_COREDUMP_PIPE/\%p/$$}; mkfifo "$pipe"; exec 3<> "$pipe"; echo ready $$; read -t 60 -n 1 -u 3"#;
    fs::write(machine.path("driver"), driver).unwrap();
    let mut why = machine.start("exec warplock why -- bash driver");
    why.ready();
    why.signal(Signal::SIGINT);
    why.expect("the driver wrote no dump");
    assert_eq!(why.status(), Some(2));
}
