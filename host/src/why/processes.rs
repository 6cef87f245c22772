//! The processes that a program has started.

use std::{fs, io, process};

/// While this lives, a process whose parent ends becomes our child. Dropping it kills them all.
#[derive(Debug)]
pub(super) struct Descendants(());

impl Descendants {
    pub(super) fn adopt() -> io::Result<Self> {
        // SAFETY: this option takes one integer, and touches no memory.
        match unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, libc::c_ulong::from(true)) } {
            0 => Ok(Self(())),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Drop for Descendants {
    fn drop(&mut self) {
        // Each round leaves us the next generation.
        while children().filter(|&child| kill(child)).count() > 0 {}
    }
}

/// Returns whether that was allowed.
fn kill(child: i32) -> bool {
    // SAFETY: these take integers and a null pointer. The id is our child's until we have waited for it.
    unsafe {
        libc::kill(child, libc::SIGKILL) == 0
            && libc::waitpid(child, std::ptr::null_mut(), 0) == child
    }
}

fn children() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.filter(|&id| status(id).is_some_and(|(_, parent)| parent == process::id()))
}

pub(super) fn is_running(id: i32) -> bool {
    status(id).is_some_and(|(state, _)| state != 'Z')
}

/// A process's state and its parent's id. Its name, which comes before those, may hold anything.
fn status(id: i32) -> Option<(char, u32)> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    let mut fields =
        str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?.split_whitespace();
    Some((fields.next()?.chars().next()?, fields.next()?.parse().ok()?))
}
