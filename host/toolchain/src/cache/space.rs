//! How much room the cache takes, and what goes when that is too much.

use std::{
    cmp::Reverse,
    path::Path,
    time::{Duration, SystemTime},
};

use fs_err as fs;
use itertools::Itertools;
use walkdir::WalkDir;

use super::{Cache, seal};
use crate::Result;

/// The bytes of the kinds that grow.
pub(super) const LIMIT: u64 = 2 << 30;
/// These gain entries with every edit, release or package.
pub(super) const GROWING: [&str; 4] = ["code", "library", "packages", "verdicts"];
/// These have one for each version of a tool, and may take a download to replace.
const LASTING: [&str; 3] = ["dependencies", "sysroots", "tools"];
/// Another process may still be working with an entry that was used this lately.
const IN_USE: Duration = Duration::from_secs(60 * 60);

/// A cache that cannot be written to is still of use, and does not grow.
pub(super) fn note_use(entry: &Path) {
    _ = std::fs::File::open(entry).and_then(|entry| entry.set_modified(SystemTime::now()));
}

impl Cache {
    /// Each kind of entry that there is, with its bytes.
    pub(crate) fn usage(&self) -> Vec<(&'static str, u64)> {
        let kinds = GROWING.into_iter().chain(LASTING);
        kinds
            .map(|kind| (kind, size(&self.root.join(kind))))
            .filter(|&(_, size)| size > 0)
            .collect()
    }

    pub(crate) fn clear(&self) -> Result<()> {
        let kinds = GROWING.into_iter().chain(LASTING).map(|kind| self.root.join(kind));
        Ok(kinds.filter(|kind| kind.exists()).try_for_each(fs::remove_dir_all)?)
    }

    /// Removes the entries that were used longest ago. What cannot be removed stays for the next time.
    pub(super) fn trim(&self, limit: u64) {
        let entries = GROWING.iter().flat_map(|kind| fs::read_dir(self.root.join(kind))).flatten();
        let dated = entries.flatten().filter_map(|entry| {
            let is_marker = entry.path().extension().is_some_and(|it| it == "lock" || it == "seal");
            Some((entry.metadata().ok()?.modified().ok()?, entry.path())).filter(|_| !is_marker)
        });
        let mut total = 0;
        for (used, entry) in dated.sorted_by_key(|&(used, _)| Reverse(used)) {
            total += size(&entry);
            if total > limit && used.elapsed().is_ok_and(|idle| idle > IN_USE) {
                _ = remove(&entry);
            }
        }
    }
}

fn remove(entry: &Path) -> std::io::Result<()> {
    if entry.is_dir() {
        return fs::remove_dir_all(entry);
    }
    fs::remove_file(entry).and_then(|()| fs::remove_file(seal::of_file(entry)))
}

fn size(path: &Path) -> u64 {
    let files = WalkDir::new(path).into_iter().flatten().filter(|it| it.file_type().is_file());
    files.filter_map(|file| Some(file.metadata().ok()?.len())).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entries_that_were_used_longest_ago_go_first_and_those_in_use_stay() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path()).unwrap();
        let names = ["new", "recent", "old", "oldest"];
        for (hours, name) in [0, 2, 3, 4].into_iter().zip(names) {
            let file = cache.file("code", name, |file| Ok(fs::write(file, [0; 100])?)).unwrap();
            let used = SystemTime::now() - hours * IN_USE;
            std::fs::File::open(file).unwrap().set_modified(used).unwrap();
        }
        let kept = |limit| {
            cache.trim(limit);
            names.map(|name| cache.path("code", name).exists())
        };
        cache.existing_file("code", "oldest").unwrap();
        assert_eq!(kept(300), [true, true, false, true]);
        assert_eq!(kept(0), [true, false, false, true]);
    }
}
