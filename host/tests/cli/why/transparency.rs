//! A job under `warplock why --` keeps its signals, its terminal and its children.

use std::fs;

use nix::sys::signal::{Signal, kill};

use super::mock::{Machine, eventually, state};

/// Says which signals it gets, as does its child. It exits with 5 on SIGTERM.
const FAMILY: &str = r#"
    listen() {
        for signal in HUP USR1 USR2 RTMIN; do trap "echo $1 got $signal" $signal; done
        trap "echo $1 saved; exit 5" TERM
        echo ready $BASHPID
        for _ in {1..1200}; do read -t 0.05 <> <(:); done
    }
    listen child & listen parent"#;

fn with_family() -> Machine {
    let machine = Machine::with_dumps(&[]);
    fs::write(machine.path("family"), FAMILY).unwrap();
    machine
}

#[test]
fn a_program_that_ends_first_keeps_its_input_output_and_status() {
    let folder = tempfile::tempdir().unwrap();
    let run = |script| {
        let mut why = crate::warplock();
        why.env("TMPDIR", folder.path()).args(["why", "--", "sh", "-c", script]);
        why.write_stdin("in").assert()
    };
    run("cat; printf err >&2; exit 7").code(7).stdout("in").stderr("err");
    run("kill -TERM $$").code(143);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_child_outlives_its_launcher_and_can_still_start_cuda() {
    let machine = Machine::with_dumps(&["busy"]);
    let late = "until [ -e go ]; do sleep 0.01; done; exec job busy";
    let mut why = machine.start(&format!("exec warplock why -- sh -c '({late}) &'"));
    assert_eq!(why.status(), Some(0));
    fs::write(machine.path("go"), "").unwrap();
    kill(why.ready(), Signal::SIGTERM).unwrap();
    why.expect("saved on TERM");
}

#[test]
fn a_signal_goes_once_to_whoever_would_have_had_it() {
    let machine = with_family();
    let mut why = machine.start("exec warplock why -- bash family");
    let family = [why.ready(), why.ready()];

    why.signal(Signal::SIGUSR2);
    assert_eq!(why.expect("parent got USR2\n"), "");
    why.signal_group(Signal::SIGUSR1);
    let mut heard = [why.expect(" got USR1\n"), why.expect(" got USR1\n")];
    heard.sort();
    assert_eq!(heard, ["child", "parent"]);
    machine.start(&format!("kill -RTMIN {}", why.pid())).status();
    assert_eq!(why.expect("parent got RTMIN\n"), "");

    why.signal(Signal::SIGTERM);
    assert_eq!((why.expect("parent saved\n"), why.status()), (String::new(), Some(5)));
    let child = family.into_iter().find(|&it| state(it).is_some()).expect("the child lives on");
    kill(child, Signal::SIGTERM).unwrap();
}

#[test]
fn a_signal_that_a_scheduler_sends_to_every_process_is_not_sent_again() {
    let machine = with_family();
    let mut why = machine.start("exec warplock why -- bash family");
    let group = why.ready().min(why.ready());
    machine.start(&format!("kill -USR1 -- -{} -{group}", why.pid())).status();
    why.signal(Signal::SIGTERM);
    let heard = why.expect("parent saved");
    nix::sys::signal::killpg(group, Signal::SIGTERM).unwrap();
    assert_eq!((heard + &why.expect("child saved")).matches("got USR1").count(), 2);
}

#[test]
fn under_nohup_a_hangup_does_nothing() {
    let machine = with_family();
    let mut why = machine.start("exec nohup warplock why -- bash family </dev/null");
    _ = [why.ready(), why.ready()];
    why.signal_group(Signal::SIGHUP);
    why.signal_group(Signal::SIGTERM);
    assert!(!why.expect("parent saved").contains("HUP"));
    assert_eq!(why.status(), Some(5));
}

#[test]
fn killing_the_group_kills_the_job() {
    let machine = with_family();
    let mut why = machine.start("exec warplock why -- bash family");
    let family = [why.ready(), why.ready()];
    why.signal_group(Signal::SIGKILL);
    assert!(eventually(|| family.map(state) == [None, None]));
}

#[test]
fn the_job_reads_the_terminal_and_ctrl_c_still_explains_it() {
    let machine = Machine::with_dumps(&["cycle"]);
    let ask = "read -s -p password: a </dev/tty; read b; echo got $a $b; sleep 1; exec job cycle";
    fs::write(machine.path("ask"), ask).unwrap();
    let mut shell = machine.log_in();
    shell.press("warplock why -- bash ask; echo status $?\n");
    shell.expect("password:");
    shell.press("one\ntwo\n");
    shell.expect("got one two");
    shell.ready();
    shell.press("\x03");
    for text in ["a cycle", "saved on INT", "status 1"] {
        shell.expect(text);
    }
}

#[test]
fn ctrl_z_stops_the_job_and_fg_continues_it() {
    let machine = Machine::with_dumps(&["busy"]);
    let mut shell = machine.log_in();
    shell.press("warplock why -- job busy\n");
    let job = shell.ready();
    shell.press("\x1a");
    shell.expect("Stopped");
    assert_eq!(state(job), Some('T'));
    shell.press("fg\n");
    assert!(eventually(|| state(job) != Some('T')));
    shell.press("\x03");
    shell.expect("saved on INT");
}

#[test]
fn a_job_in_the_background_stops_to_read_as_any_other() {
    let machine = Machine::with_dumps(&[]);
    let mut shell = machine.log_in();
    shell.press("set -b; warplock why -- sh -c 'read a; echo got $a' &\n");
    shell.expect("Stopped");
    shell.press("fg\nthis\n");
    shell.expect("got this");
}

#[test]
fn the_explanation_reaches_the_terminal_when_ctrl_c_has_ended_its_reader() {
    for redirection in ["", "2>&1"] {
        let machine = Machine::with_dumps(&["cycle"]);
        let mut shell = machine.log_in();
        shell.press(&format!("warplock why -- job cycle {redirection} | tee log\n"));
        shell.ready();
        shell.press("\x03");
        shell.expect("the dump is kept in");
        shell.expect("a cycle");
    }
}
