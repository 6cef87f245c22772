//! `warplock why -- PROGRAM`: runs a job, and explains it on Ctrl-C or at its deadline.

use std::{
    io,
    process::{Command, ExitCode},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{
    Args, attach,
    dumps::{self, Dumps, Look},
    origin::Origin,
    processes,
    report::{self, Report},
};
use crate::{
    job::{self, Addressee, Event, Job},
    output::Format,
};

const TICK: Duration = Duration::from_millis(20);
/// How long the driver's dumps may stop growing. That of a full H200 takes 6 s.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn watch(args: &Args) -> Result<ExitCode> {
    let mut dumps = Dumps::new()?;
    let mut command = Command::new(&args.program[0]);
    dumps.switch_on(command.args(&args.program[1..]));
    if let Format::Json = args.format {
        command.stdout(io::stderr());
    }
    // A script starts its background commands with SIGINT ignored. A Ctrl-C is then not meant for this job.
    let ignores_ctrl_c = processes::ignores(Pid::this(), Signal::SIGINT);
    let mut job = Job::start(&mut command)?;

    let deadline = args.after.and_then(|after| Instant::now().checked_add(after));
    let interrupt = loop {
        match job.wait(deadline)? {
            Event::Ended(status) => {
                // The job or its user may have asked the driver for a dump.
                dumps
                    .files()
                    .iter()
                    .try_for_each(|file| report::keep(&mut dumps, file, None).map(drop))?;
                return Ok(job::exit_code(status));
            }
            Event::Interrupt(to) if ignores_ctrl_c && to != Addressee::Program => {
                job.send(libc::SIGINT, to);
            }
            Event::Interrupt(addressee) => break Some(addressee),
            Event::Deadline => break None,
        }
    };

    let report =
        look(&members(&job, &dumps), &dumps).and_then(|looks| Report::of_looks(looks, &mut dumps));
    let report = report.unwrap_or_else(Report::of_error);
    let status = report.print(args.format);
    if job::is_interrupt_pending() {
        // That one was to hurry us. A second SIGINT could cut short the job's saving.
        job.wait(None)?;
    }
    match interrupt {
        Some(addressee) => job.send(libc::SIGINT, addressee),
        None => job.terminate(),
    }
    let grace = interrupt.is_none().then_some(args.kill_after);
    wait_for_end(&mut job, &dumps, report.is_stuck(), grace)?;
    Ok(status)
}

/// The job's processes, parents first. Those whose parent has ended are known by their environment.
fn members(job: &Job, dumps: &Dumps) -> Vec<Pid> {
    let inheritors = processes::all().filter(|&process| dumps.is_switched_on_in(process));
    processes::with_descendants(job.pid()).into_iter().chain(inheritors).unique().collect()
}

/// Attaches if it can, since the driver's own dump aborts the process.
fn look(members: &[Pid], dumps: &Dumps) -> Result<Vec<Result<Look>>> {
    let with_pipe = dumps::pipes(dumps.pipes()).map(|(process, _)| process).collect_vec();
    let (targets, others): (Vec<_>, Vec<_>) =
        members.iter().partition(|&&it| with_pipe.contains(&it) || processes::has_cuda_context(it));
    ensure!(
        !targets.is_empty(),
        "no dump can be taken: no process of the job uses CUDA on this machine; \
         under srun or docker, put `warplock why --` after the launcher"
    );
    let refusal = match attach::look(&targets, dumps) {
        Ok(looks) if looks.iter().any(Result::is_ok) => return Ok(looks),
        Ok(mut looks) => looks.swap_remove(0).expect_err("no look succeeded"),
        Err(error) => error,
    };
    if with_pipe.is_empty() || job::is_interrupt_pending() {
        return Err(refusal);
    }
    report::note(format_args!("the driver takes the dump, which aborts the process: {refusal:#}"));
    let origins = targets.into_iter().map(Origin::of_process).collect_vec();
    // A launcher kills all its ranks when the first aborts, which would cut their dumps short.
    others.iter().for_each(|&process| _ = kill(process, Signal::SIGSTOP));
    wait_for_dumps(&dumps::request(dumps.pipes()), dumps);
    others.iter().rev().for_each(|&process| _ = kill(process, Signal::SIGCONT));

    let look = |origin: Origin| match dumps.file_of(origin.pid) {
        dump if dump.exists() => Ok(Look { origin, dump, earlier: None }),
        _ => Err(anyhow!("the driver wrote no dump of {origin}; some sandboxes do not allow them")),
    };
    Ok(origins.into_iter().map(look).collect())
}

fn wait_for_dumps(asked: &[Pid], dumps: &Dumps) {
    let (mut written, mut last_growth) = (0, Instant::now());
    while asked.iter().copied().any(processes::is_running)
        && last_growth.elapsed() < PATIENCE
        && !job::is_interrupt_pending()
    {
        let size =
            dumps.files().iter().flat_map(|file| file.metadata()).map(|it| it.len()).sum::<u64>();
        if size > written {
            (written, last_growth) = (size, Instant::now());
        }
        thread::sleep(TICK);
    }
}

/// Lets the job save its work. One that is blocked on a stuck kernel may never get to its signal handler, so
/// that one is killed by the next Ctrl-C, or when its `grace` is over.
fn wait_for_end(
    job: &mut Job,
    dumps: &Dumps,
    is_stuck: bool,
    grace: Option<Duration>,
) -> Result<()> {
    const HINT_DELAY: Duration = Duration::from_secs(2);
    let start = Instant::now();
    let deadline = grace.filter(|_| is_stuck).and_then(|grace| start.checked_add(grace));
    let mut hint =
        Some(start + HINT_DELAY).filter(|&it| is_stuck && deadline.is_none_or(|end| it < end));
    loop {
        match job.wait(hint.or(deadline))? {
            Event::Ended(_) => return Ok(()),
            Event::Deadline if hint.take().is_some() => {
                report::note("the job has had its signal, and has not ended; Ctrl-C now kills it");
            }
            Event::Interrupt(addressee) if !is_stuck || hint.is_some() => {
                job.send(libc::SIGINT, addressee);
            }
            Event::Interrupt(_) | Event::Deadline => {
                members(job, dumps).into_iter().for_each(|it| _ = kill(it, Signal::SIGKILL));
            }
        }
    }
}
