//! Runs the user's program so that it gets its signals and its terminal as if we were not in between.
//!
//! Ctrl-C has to reach us first, so the job runs in a process group of its own, in our session. We block every
//! signal, and send each on to whoever would have had it: the whole job if it came to our group, or else the
//! program alone. Two [`witness`]es tell those apart, and the job borrows the [`terminal`] to read from it.

mod terminal;
mod witness;

use std::{
    io,
    os::{
        fd::AsFd,
        unix::process::{CommandExt, ExitStatusExt},
    },
    process::{Child, Command, ExitCode, ExitStatus},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use libc::{SIGCHLD, SIGCONT, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, c_int};
use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::{
        signal::{SigSet, SigmaskHow, Signal, raise},
        signalfd::{SfdFlags, SignalFd},
        wait::{Id, WaitPidFlag, waitid},
    },
    unistd::{Pid, getpgid, getpgrp, getpid, setpgid},
};

use self::{terminal::Terminal, witness::Witness};

/// How often the deadline and the terminal are looked at, in milliseconds.
const TICK: u8 = 50;
/// A scheduler signals a job's processes one by one. This is time for it to get to all of them.
const SETTLING: Duration = Duration::from_millis(20);

pub(crate) struct Job {
    program: Child,
    group: Pid,
    signals: SignalFd,
    in_our_group: Witness,
    in_its_group: Witness,
    terminal: Option<Terminal>,
    /// A stop signal that we have passed on. We stop too once the program has.
    stopping: Option<Signal>,
}

pub(crate) enum Event {
    Ended(ExitStatus),
    /// A SIGINT, which has not been passed on.
    Interrupt(Addressee),
    Deadline,
}

/// Who is to get a signal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Addressee {
    Program,
    Group,
    /// The job has had it already.
    Nobody,
}

impl Job {
    /// Call this before any thread is started, so that all threads have the signals blocked.
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        // Blocking leaves the dispositions as they are, so the job inherits what `nohup` has set.
        let mut relayed = SigSet::all();
        relayed.remove(Signal::SIGPIPE);
        let original_mask = relayed.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let signals =
            SignalFd::with_flags(&relayed, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        let in_our_group = Witness::start(&signals)?;
        let in_its_group = Witness::start(&signals)?;
        setpgid(in_its_group.pid(), in_its_group.pid())?;

        // The program leads its group if it would have without us. A leader cannot call `setsid`, for one.
        let leader = (getpgrp() != getpid()).then(|| in_its_group.pid());
        command.process_group(leader.map_or(0, Pid::as_raw));
        let summon_witness = in_its_group.summoner()?;
        let prepare = move || summon_witness().and_then(|()| Ok(original_mask.thread_set_mask()?));
        // SAFETY: the closure only makes system calls, which is allowed between a fork and an exec.
        unsafe { command.pre_exec(prepare) };
        let program = command.spawn().with_context(|| {
            let name = command.get_program().display();
            format!("cannot run {name}; check its name and that it is executable")
        })?;
        let group = leader.unwrap_or(Pid::from_raw(program.id().cast_signed()));
        let terminal = Terminal::open();
        Ok(Self { program, group, signals, in_our_group, in_its_group, terminal, stopping: None })
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.program.id().cast_signed())
    }

    /// Passes signals on until something happens that is for the caller to decide.
    pub(crate) fn wait(&mut self, deadline: Option<Instant>) -> io::Result<Event> {
        loop {
            while let Some(received) = self.signals.read_signal()? {
                match received.ssi_signo.cast_signed() {
                    SIGCHLD => {}
                    SIGINT => return Ok(Event::Interrupt(self.addressee(SIGINT))),
                    signal => self.pass_on(signal),
                }
            }
            if self.relay_terminal_signal() {
                continue;
            }
            if let Some(status) = self.program.try_wait()? {
                return Ok(Event::Ended(status));
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(Event::Deadline);
            }
            self.terminal.iter_mut().for_each(Terminal::take_back_when_idle);
            self.stop_with_program()?;
            _ = poll(&mut [PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)], TICK);
        }
    }

    pub(crate) fn send(&mut self, signal: c_int, addressee: Addressee) {
        match addressee {
            Addressee::Program => kill(self.pid().as_raw(), signal),
            Addressee::Group => {
                kill(-self.group.as_raw(), signal);
                self.in_its_group.take(signal);
            }
            Addressee::Nobody => {}
        }
    }

    /// Asks the job to end, even if it is stopped or the program has left its group.
    pub(crate) fn terminate(&mut self) {
        for signal in [SIGTERM, SIGCONT] {
            self.send(signal, Addressee::Group);
            if getpgid(Some(self.pid())) != Ok(self.group) {
                self.send(signal, Addressee::Program);
            }
        }
    }

    fn addressee(&mut self, signal: c_int) -> Addressee {
        thread::sleep(SETTLING);
        match (self.in_its_group.take(signal), self.in_our_group.take(signal)) {
            (true, _) => Addressee::Nobody,
            (false, true) => Addressee::Group,
            (false, false) => Addressee::Program,
        }
    }

    fn pass_on(&mut self, signal: c_int) {
        let addressee = self.addressee(signal);
        // Another command of our pipeline, such as a pager, has been stopped because the job has the terminal.
        if matches!(signal, SIGTTIN | SIGTTOU)
            && self.terminal.as_mut().is_some_and(Terminal::take_back)
        {
            return kill(0, SIGCONT);
        }
        self.send(signal, addressee);
        match signal {
            SIGTSTP | SIGTTIN | SIGTTOU => self.stopping = signal.try_into().ok(),
            SIGCONT => self.stopping = None,
            _ => {}
        }
    }

    /// Acts on what the terminal has sent to the job's group alone. Returns whether our group has now had it too.
    fn relay_terminal_signal(&mut self) -> bool {
        let is_lent = self.terminal.as_ref().is_some_and(Terminal::is_lent);
        let from_keys = [SIGINT, SIGQUIT, SIGTSTP].into_iter().filter(|_| is_lent);
        let Some(signal) = self.in_its_group.first_of(from_keys.chain([SIGTTIN, SIGTTOU])) else {
            return false;
        };
        let wants_terminal = matches!(signal, SIGTTIN | SIGTTOU);
        if wants_terminal && self.terminal.as_mut().is_some_and(|it| it.lend(self.group)) {
            self.in_its_group.take(signal);
            self.send(SIGCONT, Addressee::Group);
            return false;
        }
        kill(0, signal);
        true
    }

    /// The shell watches us and not the program, so this is how it learns of Ctrl-Z.
    fn stop_with_program(&mut self) -> io::Result<()> {
        let flags = WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        let program = Id::Pid(self.pid());
        let has_stopped =
            |_: &mut Signal| waitid(program, flags).is_ok_and(|it| it.pid().is_some());
        if let Some(signal) = self.stopping.take_if(has_stopped) {
            self.terminal.iter_mut().for_each(|it| _ = it.take_back());
            raise(signal)?;
            SigSet::from(signal).thread_unblock()?;
            SigSet::from(signal).thread_block()?;
            // We have been continued, or have no shell and were never stopped.
            self.send(SIGCONT, Addressee::Group);
        }
        Ok(())
    }
}

/// Whether a SIGINT has come that [`Job::wait`] has yet to report.
pub(crate) fn is_interrupt_pending() -> bool {
    let pending = SignalFd::with_flags(&Signal::SIGINT.into(), SfdFlags::SFD_CLOEXEC);
    pending.is_ok_and(|it| poll(&mut [PollFd::new(it.as_fd(), PollFlags::POLLIN)], 0u8) == Ok(1))
}

/// As a shell has it.
pub(crate) fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

/// `nix` has no real-time signals. A target that has ended is no error.
fn kill(target: libc::pid_t, signal: c_int) {
    // SAFETY: it takes integers, and touches no memory.
    unsafe { libc::kill(target, signal) };
}
