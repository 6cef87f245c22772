//! Takes dumps by attaching cuda-gdb, which pauses a process and does it no other harm.

use std::{
    env,
    ffi::OsString,
    io::{self, IsTerminal},
    os::unix::{
        ffi::OsStringExt,
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use fs_err as fs;
use itertools::Itertools;
use nix::{
    sys::signal::{SigHandler, SigSet, Signal, kill, signal},
    unistd::Pid,
};
use warplock_review::DumpFile;
use warplock_sass::Activity;
use warplock_toolchain::{Package, Toolchain};

use super::{
    dumps::{self, Dumps, Look},
    origin::Origin,
    processes, report,
};
use crate::job;

/// How long the job runs between the two looks.
const INTERVAL: Duration = Duration::from_secs(1);
/// How long one look may take. The dump of a full H200 takes 6 s.
const PATIENCE: Duration = Duration::from_secs(120);
/// How long the debugger has to detach, once it is told to give up.
const DETACH_PATIENCE: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(10);

/// For a machine without the CUDA toolkit.
const CUDA_GDB: Package = Package {
    name: "cuda-gdb",
    version: "13.2.20",
    build: "hba53cbc_2",
    platform: "linux-64",
    bytes: 4_898_283,
    sha256: "ccbc2fd1db6340b1c444a7a23198e9caa1ed1249e6de8baf81509a921b310be4",
};

/// Dumps all the processes at once, lets them run, and dumps them again.
///
/// One dump has to do for a process that has faulted or ended, and for all if Ctrl-C is pressed.
pub(super) fn look(targets: &[Pid], dumps: &Dumps) -> Result<Vec<Result<Look>>> {
    let debugger = Debugger { program: find_debugger()?, dumps };
    if io::stderr().is_terminal() {
        report::note("looking at the job, which pauses it for some seconds");
    }
    // No process is still paused while the interval runs, or its peers would seem stuck on it.
    let first = all_at_once(targets, |&process| {
        let origin = Origin::of_process(process);
        debugger.dump(&origin, 1).map(|dump| Look { origin, dump, earlier: None })
    });
    Ok(all_at_once(first, |first| debugger.look_again(first?)))
}

/// A thread for each item, however few cores there are.
fn all_at_once<T: Send, U: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> U + Sync,
) -> Vec<U> {
    thread::scope(|scope| {
        let threads = items.into_iter().map(|item| scope.spawn(|| work(item))).collect_vec();
        threads.into_iter().map(|it| it.join().expect("a look does not panic")).collect()
    })
}

/// The machine's own, which suits its driver, or else the pinned one.
fn find_debugger() -> Result<PathBuf> {
    let toolkits = ["WARPLOCK_CUDA", "CUDA_HOME"].into_iter().filter_map(env::var_os);
    let toolkits = toolkits.map(PathBuf::from).chain(["/usr/local/cuda".into()]);
    let mut candidates =
        ["cuda-gdb".into()].into_iter().chain(toolkits.map(|it| it.join("bin/cuda-gdb")));
    if let Some(own) = candidates.find_map(|it| which::which(it).ok()) {
        return Ok(std::path::absolute(own)?);
    }
    let terms = "This is NVIDIA's debugger (see info/licenses there).";
    let fetched = Toolchain::new()?.fetch(CUDA_GDB, terms);
    Ok(fetched
        .context("cannot attach without cuda-gdb, which is not on PATH")?
        .join("bin/cuda-gdb"))
}

struct Debugger<'a> {
    program: PathBuf,
    dumps: &'a Dumps,
}

impl Debugger<'_> {
    fn look_again(&self, first: Look) -> Result<Look> {
        let activity = |dump: &Path| DumpFile::open(dump, dump)?.activity();
        let at_first = activity(&first.dump)?;
        if at_first == Activity::Faulted {
            return Ok(first);
        }
        let Some(second) = self.dump_later(&first.origin, 2)? else { return Ok(first) };
        let at_second = activity(&second)?;
        // A kernel that only one look saw may have just got stuck. Or another process had the GPU at the other
        // look, in which case the dump can lack it.
        let third = match [at_first, at_second] {
            [Activity::Idle, Activity::Running] | [Activity::Running, Activity::Idle] => {
                self.dump_later(&first.origin, 3)?
            }
            _ => None,
        };
        let (earlier, dump) = match third {
            Some(third) if at_first == Activity::Idle => (second, third),
            Some(third) => (first.dump, third),
            None => (first.dump, second),
        };
        Ok(Look { origin: first.origin, dump, earlier: Some(earlier) })
    }

    /// `None` if the process has ended, or the user has lost patience.
    fn dump_later(&self, origin: &Origin, number: u32) -> Result<Option<PathBuf>> {
        thread::sleep(INTERVAL);
        let dump = (!job::is_interrupt_pending()).then(|| self.dump(origin, number)).transpose();
        dump.or_else(|error| if processes::is_running(origin.pid) { Err(error) } else { Ok(None) })
    }

    fn dump(&self, origin: &Origin, number: u32) -> Result<PathBuf> {
        let file = self.dumps.file_of(format!("{}.look{number}", origin.pid));
        self.try_dump(origin.pid, &file).with_context(|| format!("cannot attach to {origin}"))?;
        Ok(file)
    }

    fn try_dump(&self, process: Pid, file: &Path) -> Result<()> {
        // The process writes the dump itself, and under `sudo` it is another user's.
        let staging = dumps::private_folder()?;
        let owner = fs::metadata(format!("/proc/{process}"))?.uid();
        chown(staging.path(), Some(owner), None).context("it is another user's; use sudo")?;
        let staged = staging.path().join("dump");

        let generate = format!(
            "generate-core-file --no-cpu --cuda-flags {} --cuda-core-file {}",
            dumps::LEFT_OUT,
            shell_words::quote(&staged.to_string_lossy())
        );
        let mut command = Command::new(&self.program);
        command.args(["-nx", "-q", "-batch", "-p", &process.to_string()]);
        command.args(["-ex", &generate, "-ex", "detach"]).env_remove("DEBUGINFOD_URLS");
        // The two meet in TMPDIR, so it must be the same for both. `setproctitle` hides a process's environment.
        match processes::variable(process, "TMPDIR") {
            Some(folder) => _ = command.env("TMPDIR", OsString::from_vec(folder)),
            None if processes::variable(process, "PATH").is_some() => {
                _ = command.env_remove("TMPDIR");
            }
            None => {}
        }
        let log = run(command.current_dir(staging.path()))?;

        if fs::rename(&staged, file).is_err() || !fs::symlink_metadata(file)?.is_file() {
            _ = fs::remove_file(file);
            bail!("{}", reason(process, &log));
        }
        Ok(())
    }
}

/// Returns all that the debugger printed. Its status says nothing: it is 0 after a dump that failed.
fn run(debugger: &mut Command) -> Result<String> {
    // With a file for its output and a process group of its own, it detaches whatever happens to us.
    let log = tempfile::NamedTempFile::new()?;
    debugger.stdout(log.as_file().try_clone()?).stderr(log.as_file().try_clone()?);
    debugger.stdin(Stdio::null()).process_group(0);
    // SAFETY: the closure makes only system calls that are allowed between a fork and an exec, and installs no handler.
    unsafe {
        debugger.pre_exec(|| {
            // Ignoring it discards a Ctrl-C that came before the child had left our group.
            signal(Signal::SIGINT, SigHandler::SigIgn)?;
            signal(Signal::SIGINT, SigHandler::SigDfl)?;
            Ok(SigSet::empty().thread_set_mask()?)
        })
    };
    let mut child = (debugger.spawn())
        .with_context(|| format!("cannot run {}", debugger.get_program().display()))?;
    if !ends_within(&mut child, PATIENCE)? {
        kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM)?;
        ends_within(&mut child, DETACH_PATIENCE)?;
        child.kill()?;
        bail!("cuda-gdb had not finished after {} s", PATIENCE.as_secs());
    }
    Ok(String::from_utf8_lossy(&fs::read(log.path())?).into_owned())
}

fn ends_within(child: &mut Child, time: Duration) -> Result<bool> {
    let start = Instant::now();
    while child.try_wait()?.is_none() && start.elapsed() < time {
        thread::sleep(TICK);
    }
    Ok(child.try_wait()?.is_some())
}

/// Why cuda-gdb wrote no dump, in one line.
fn reason(process: Pid, log: &str) -> String {
    let after =
        |start| log.lines().find_map(|line| Some(line.split_once(start)?.1.trim_end_matches('.')));
    if let Some(error) = after("ptrace: ") {
        format!("ptrace: {error}; use sudo, or in a container `--cap-add SYS_PTRACE`")
    } else if !processes::has_cuda_context(process) {
        "it has no CUDA context; name a process that `nvidia-smi` lists".to_owned()
    } else {
        let is_routine = |line: &str| line.starts_with('[') || line.starts_with("Detaching");
        let last = log.lines().rfind(|line| !line.trim().is_empty() && !is_routine(line));
        format!(
            "cuda-gdb wrote no dump ({}); if the job is in a container, run warplock in it",
            last.unwrap_or("it printed nothing").trim()
        )
    }
}
