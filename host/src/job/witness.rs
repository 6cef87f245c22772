//! A process that does nothing but record the signals of its process group.
//!
//! A signal does not say whether it was sent to one process or to a group. Nobody addresses a witness by its
//! id, so what it gets was sent to its group.

use std::{
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    time::Duration,
};

use libc::c_int;
use nix::{
    sys::{
        prctl,
        signal::{Signal, kill, killpg},
        signalfd::SignalFd,
        wait::waitpid,
    },
    unistd::{ForkResult, Pid, fork, getpgrp, setpgid},
};

/// A witness answers at once, unless SIGSTOP has hit it.
const PATIENCE: Duration = Duration::from_secs(5);
/// In a request, in place of a process group.
const STAY: i32 = 0;

pub(super) struct Witness {
    pid: Pid,
    socket: UnixStream,
    /// The signals that it has reported, as a set of [`bit`]s.
    seen: u64,
}

impl Witness {
    /// It starts in our group, and inherits our blocked signals. `signals` must not block on a read.
    pub(super) fn start(signals: &SignalFd) -> io::Result<Self> {
        let ((socket, its_end), our_group) = (UnixStream::pair()?, getpgrp());
        socket.set_read_timeout(Some(PATIENCE))?;
        // SAFETY: the child only makes system calls. It allocates nothing and takes no lock.
        if let ForkResult::Parent { child } = unsafe { fork() }? {
            return Ok(Self { pid: child, socket, seen: 0 });
        }
        drop(socket);
        // So that `pkill warplock` does not look like a signal to the group.
        _ = prctl::set_name(c"signal-witness");
        _ = serve(&its_end, signals);
        // Its parent has had SIGKILL, which it could not pass on to the job.
        if getpgrp() != our_group {
            _ = killpg(getpgrp(), Signal::SIGKILL);
        }
        // SAFETY: this ends the child without the destructors and exit handlers, which are the parent's.
        unsafe { libc::_exit(0) }
    }

    pub(super) fn pid(&self) -> Pid {
        self.pid
    }

    /// A function that moves the witness into the process group of whoever calls it.
    pub(super) fn summoner(&self) -> io::Result<impl Fn() -> io::Result<()> + use<>> {
        let socket = self.socket.try_clone()?;
        Ok(move || request(&socket, getpgrp().as_raw()).map(drop))
    }

    /// Whether its group has had `signal`, which is then forgotten.
    pub(super) fn take(&mut self, signal: c_int) -> bool {
        let seen = self.seen | self.ask();
        self.seen = seen & !bit(signal);
        seen != self.seen
    }

    /// The first of `signals` that its group has had. All others are forgotten.
    pub(super) fn first_of(&mut self, mut signals: impl Iterator<Item = c_int>) -> Option<c_int> {
        let seen = self.seen | self.ask();
        let first = signals.find(|&signal| seen & bit(signal) != 0);
        self.seen = first.map_or(0, bit);
        first
    }

    fn ask(&self) -> u64 {
        request(&self.socket, STAY).unwrap_or(0)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        _ = kill(self.pid, Signal::SIGKILL);
        _ = waitpid(self.pid, None);
    }
}

/// Has the witness join a process group, and returns the signals that it has had since the last request.
fn request(mut socket: &UnixStream, group: i32) -> io::Result<u64> {
    let mut answer = [0; 8];
    socket.write_all(&group.to_ne_bytes())?;
    socket.read_exact(&mut answer).map(|()| u64::from_ne_bytes(answer))
}

/// Answers requests until the socket is closed.
fn serve(mut socket: &UnixStream, signals: &SignalFd) -> io::Result<()> {
    loop {
        let mut group = [0; 4];
        socket.read_exact(&mut group)?;
        let group = i32::from_ne_bytes(group);
        if group != STAY {
            _ = setpgid(Pid::this(), Pid::from_raw(group));
        }
        let pending = std::iter::from_fn(|| signals.read_signal().ok()?);
        let set = pending.fold(0, |set, it| set | bit(it.ssi_signo.cast_signed()));
        socket.write_all(&set.to_ne_bytes())?;
    }
}

fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}
