//! Which process a dump is of. A dump does not record that, so its file name does.

use std::{fmt, path::Path, time::UNIX_EPOCH};

use nix::unistd::{Pid, gethostname};

use super::processes;

/// Where torchrun, Open MPI, MPICH and Slurm put the rank. The innermost launcher's comes first.
const RANK_VARIABLES: [&str; 4] = ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Origin {
    pub rank: Option<u32>,
    pub host: String,
    pub pid: Pid,
}

impl Origin {
    pub(super) fn of_process(pid: Pid) -> Self {
        let number = |name| String::from_utf8(processes::variable(pid, name)?).ok()?.parse().ok();
        let host = gethostname().unwrap_or_default().to_string_lossy().into_owned();
        Self { rank: RANK_VARIABLES.into_iter().find_map(number), host, pid }
    }

    /// The driver's default, `core_TIME_HOST_PID.nvcudmp`, with `.rankN` before the extension.
    pub(super) fn file_name(&self) -> String {
        let time = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let rank = self.rank.map(|rank| format!(".rank{rank}")).unwrap_or_default();
        format!("core_{time}_{}_{}{rank}.nvcudmp", self.host, self.pid)
    }

    pub(super) fn of_file(file: &Path) -> Option<Self> {
        let (stem, _compression) = file.file_name()?.to_str()?.split_once(".nvcudmp")?;
        let (_time, rest) = stem.strip_prefix("core_")?.split_once('_')?;
        let (host, process) = rest.rsplit_once('_')?;
        let (pid, rank) = process.split_once(".rank").unwrap_or((process, ""));
        Some(Self {
            rank: rank.parse().ok(),
            host: host.to_owned(),
            pid: Pid::from_raw(pid.parse().ok()?),
        })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rank {
            Some(rank) => write!(f, "rank {rank} (process {} on {})", self.pid, self.host),
            None => write!(f, "process {} on {}", self.pid, self.host),
        }
    }
}
