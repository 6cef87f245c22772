//! The time and memory that a command takes, with all that it starts.

use std::{
    fmt,
    io::{Read, Seek},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use fs_err as fs;

const SAMPLE_EVERY: Duration = Duration::from_millis(10);
/// Linux counts in these for programs, whatever its own tick.
const TICKS_PER_SECOND: f64 = 100.0;

pub(super) struct Usage {
    pub(super) seconds: f64,
    pub(super) cpu_seconds: f64,
    /// The largest sum of the processes' resident memory that was seen.
    pub(super) peak_megabytes: u64,
    pub(super) stdout: String,
}

impl Usage {
    /// Runs `command`, which may exit with 1 as `check` does for a finding.
    pub(super) fn of(command: impl Into<Command>) -> Result<Self> {
        Self::ending_with(&[0, 1], command)
    }

    pub(super) fn ending_with(statuses: &[i32], command: impl Into<Command>) -> Result<Self> {
        let (mut command, mut output) = (command.into(), tempfile::tempfile()?);
        command.env("WARPLOCK_NO_CACHED_VERDICTS", "1");
        let (started, cpu_before) = (Instant::now(), cpu_seconds_of_children()?);
        let mut child = command.stdout(output.try_clone()?).spawn()?;
        let mut peak_kilobytes = 0;
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            peak_kilobytes = peak_kilobytes.max(resident_kilobytes(&child.id().to_string()));
            thread::sleep(SAMPLE_EVERY);
        };
        let (seconds, cpu_seconds) =
            (started.elapsed().as_secs_f64(), cpu_seconds_of_children()? - cpu_before);
        ensure!(
            status.code().is_some_and(|it| statuses.contains(&it)),
            "{command:?} ended with {status}"
        );

        let mut stdout = String::new();
        output.rewind()?;
        output.read_to_string(&mut stdout)?;
        Ok(Self { seconds, cpu_seconds, peak_megabytes: peak_kilobytes * 1024 / 1_000_000, stdout })
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seconds, cpu_seconds, peak_megabytes, .. } = self;
        write!(f, "{seconds:.1} s, {cpu_seconds:.1} s of CPU, {peak_megabytes} MB at most")
    }
}

/// `cutime` and `cstime` of proc(5).
fn cpu_seconds_of_children() -> Result<f64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let (_, after_name) = stat.rsplit_once(") ").context("/proc/self/stat has no name")?;
    let ticks = after_name.split(' ').skip(13).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

/// Of a process and its descendants. One that has just ended counts for nothing.
fn resident_kilobytes(process: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let own = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    own.unwrap_or(0) + children.split_whitespace().map(resident_kilobytes).sum::<u64>()
}
