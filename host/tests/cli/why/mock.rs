//! A machine with a mock driver and debugger, and a way to follow a command on it.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::unix::{fs::symlink, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use nix::{
    pty::openpty,
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

/// Has `warplock`, `job` and `cuda-gdb` on its `PATH`, and dumps by the names of their fixtures in its folder.
pub(super) struct Machine(TempDir);

impl Machine {
    pub(super) fn with_dumps(fixtures: &[&str]) -> Self {
        crate::fetch_tools();
        let machine = Self(tempfile::tempdir().unwrap());
        let scripts = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/why");
        symlink(scripts.join("job.sh"), machine.path("job")).unwrap();
        symlink(scripts.join("cuda-gdb.sh"), machine.path("cuda-gdb")).unwrap();
        symlink(env!("CARGO_BIN_EXE_warplock"), machine.path("warplock")).unwrap();
        fs::create_dir(machine.temporary()).unwrap();
        fixtures.iter().for_each(|name| super::unpack(name, &machine.path(name)));
        machine
    }

    pub(super) fn without_ptrace(self) -> Self {
        fs::write(self.path("denied"), "").unwrap();
        self
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Its `TMPDIR`.
    pub(super) fn temporary(&self) -> PathBuf {
        self.path("my tmp")
    }

    fn shell(&self, arguments: &[&str]) -> Command {
        let path = format!("{}:{}", self.0.path().display(), std::env::var("PATH").unwrap());
        // The signals that the test runner was told to ignore are not to be inherited.
        let mut shell = Command::new("env");
        shell.arg("--default-signal").args(arguments).current_dir(&self.0).env("PATH", path);
        shell.env("MOCK", self.0.path()).env("TMPDIR", self.temporary()).env("NO_COLOR", "1");
        shell
    }

    /// Runs a line of bash in a process group of its own, with stdout and stderr on one pipe.
    pub(super) fn start(&self, line: &str) -> Session {
        let (output, its_end) = std::io::pipe().unwrap();
        let mut shell = self.shell(&["bash", "-c", line]);
        shell.process_group(0).stdout(its_end.try_clone().unwrap()).stderr(its_end);
        Session::new(shell.spawn().unwrap(), output, None)
    }

    /// Runs an interactive bash on a terminal of its own.
    pub(super) fn log_in(&self) -> Session {
        let terminal = openpty(None, None).unwrap();
        let [screen, its_end] = [terminal.master, terminal.slave].map(File::from);
        let mut shell =
            self.shell(&["PS1=$ ", "setsid", "--ctty", "bash", "--norc", "--noediting", "-i"]);
        shell
            .stdin(its_end.try_clone().unwrap())
            .stdout(its_end.try_clone().unwrap())
            .stderr(its_end);
        let mut session =
            Session::new(shell.spawn().unwrap(), screen.try_clone().unwrap(), Some(screen));
        session.expect("$ ");
        session
    }
}

pub(super) struct Session {
    process: Child,
    /// What it has printed and [`Self::expect`] has not yet passed.
    unread: Arc<Mutex<String>>,
    keyboard: Option<File>,
}

impl Session {
    fn new(process: Child, mut output: impl Read + Send + 'static, keyboard: Option<File>) -> Self {
        let unread = Arc::<Mutex<String>>::default();
        let shared = Arc::clone(&unread);
        thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut bytes) {
                shared.lock().unwrap().push_str(&String::from_utf8_lossy(&bytes[..length]));
            }
        });
        Self { process, unread, keyboard }
    }

    /// Waits for `text`, and returns what came before it.
    #[track_caller]
    pub(super) fn expect(&mut self, text: &str) -> String {
        let found = eventually(|| self.unread.lock().unwrap().contains(text));
        let mut unread = self.unread.lock().unwrap();
        assert!(found, "no {text:?} in:\n{unread}");
        let (before, after) =
            unread.split_once(text).map(|(a, b)| (a.to_owned(), b.to_owned())).unwrap();
        *unread = after;
        before
    }

    /// Waits for a process to print `ready` and its id.
    #[track_caller]
    pub(super) fn ready(&mut self) -> Pid {
        self.expect("ready ");
        Pid::from_raw(self.expect("\n").trim().parse().unwrap())
    }

    pub(super) fn press(&mut self, keys: &str) {
        self.keyboard.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    pub(super) fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().cast_signed())
    }

    pub(super) fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub(super) fn signal_group(&self, signal: Signal) {
        killpg(self.pid(), signal).unwrap();
    }

    #[track_caller]
    pub(super) fn status(&mut self) -> Option<i32> {
        let has_ended = eventually(|| self.process.try_wait().unwrap().is_some());
        assert!(has_ended, "it has not ended:\n{}", self.unread.lock().unwrap());
        self.process.wait().unwrap().code()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.process.try_wait().unwrap().is_none() {
            self.signal_group(Signal::SIGKILL);
            self.process.wait().unwrap();
        }
    }
}

pub(super) fn eventually(mut is_so: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !is_so() && start.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(10));
    }
    is_so()
}

/// A process's state as `ps` has it, or `None` once it has ended.
pub(super) fn state(process: Pid) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next().filter(|&state| state != 'Z')
}
