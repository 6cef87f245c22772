//! What `/proc` says of a job's processes.

use std::fs;

use itertools::Itertools;
use nix::{sys::signal::Signal, unistd::Pid};

pub(super) fn all() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw)
}

/// `root` and its descendants, parents first.
pub(super) fn with_descendants(root: Pid) -> Vec<Pid> {
    let mut children = all().filter_map(|id| Some((status(id)?.1, id))).into_group_map();
    let (mut family, mut visited) = (vec![root], 0);
    while let Some(parent) = family.get(visited) {
        family.extend(children.remove(parent).unwrap_or_default());
        visited += 1;
    }
    family
}

pub(super) fn is_running(id: Pid) -> bool {
    status(id).is_some_and(|(state, _)| state != 'Z')
}

/// The driver starts this thread with the first context. Its library and its open files are no sign of one,
/// since a forked data loader inherits those.
pub(super) fn has_cuda_context(id: Pid) -> bool {
    let mut threads = fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
    threads.any(|it| fs::read(it.path().join("comm")).is_ok_and(|it| it == b"cuda-EvtHandlr\n"))
}

/// An environment variable, as it was when the process started.
pub(super) fn variable(id: Pid, name: &str) -> Option<Vec<u8>> {
    let environment = fs::read(format!("/proc/{id}/environ")).ok()?;
    let mut entries = environment.split(|&byte| byte == 0);
    Some(entries.find_map(|it| it.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?.to_vec())
}

pub(super) fn ignores(id: Pid, signal: Signal) -> bool {
    let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
    let set = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let set = set.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok());
    set.is_some_and(|set| set >> (signal as i32 - 1) & 1 == 1)
}

/// A process's state and its parent. Its name comes before those, in parentheses, and may hold anything.
fn status(id: Pid) -> Option<(char, Pid)> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    let mut fields =
        str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?.split_whitespace();
    Some((fields.next()?.chars().next()?, Pid::from_raw(fields.next()?.parse().ok()?)))
}
