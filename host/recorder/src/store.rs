//! The recording's folder, which all processes of a job write to.
//!
//! They take turns under a lock, and each file is renamed into place, with the summary last. So the recording is whole
//! whenever the job is killed.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Mutex,
};

use fs_err::{self as fs, os::unix::fs::OpenOptionsExt};
use sha2::{Digest, Sha256};
use warplock_formats::recording::{DRAFT_FILE, Document, Launches, SUMMARY_FILE, Summary};

use crate::{kernels::Kernel, lock};

const MOST_BYTES: u64 = 1 << 30;
const MOST_GAPS: usize = 32;
const LOCK_FILE: &str = ".lock";

/// A recording that is being written.
#[derive(Debug)]
pub struct Store {
    folder: PathBuf,
    most_bytes: u64,
    /// Those that this process has reported.
    gaps: Mutex<BTreeSet<String>>,
}

impl Store {
    /// The one in `folder`, which exists.
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), most_bytes: MOST_BYTES, gaps: Mutex::default() }
    }

    /// What it holds so far. A new recording gets its summary by this.
    ///
    /// # Errors
    ///
    /// If the folder cannot be written, or has the summary of another format.
    pub fn summary(&self) -> io::Result<Summary> {
        self.change(|summary| Ok(summary.clone()))
    }

    pub(crate) fn note_gap(&self, gap: &str) {
        if lock(&self.gaps).insert(gap.to_owned()) {
            let add = |summary: &mut Summary| {
                summary.gaps.extend((summary.gaps.len() < MOST_GAPS).then(|| gap.to_owned()));
                Ok(())
            };
            if self.change(add).is_err() {
                _ = writeln!(io::stderr(), "warplock: the recording is incomplete: {gap}");
            }
        }
    }

    /// Changes the launches of a kernel, and returns them. What goes wrong becomes a gap.
    pub(crate) fn edit(
        &self,
        kernel: &Kernel,
        edit: impl FnOnce(&mut Launches),
    ) -> Option<Launches> {
        let code = kernel.cubin.file_name();
        let name = format!("{}.json", digest(format!("{code} {}", kernel.symbol).as_bytes()));
        let edited = self.change(|summary| {
            let old = self.read(&name)?;
            let old_bytes = old.as_ref().map_or(0, |&(_, bytes)| bytes);
            let mut launches = match old {
                Some((Document::Launches(launches), _)) => launches,
                _ => Box::new(Launches {
                    code: code.into(),
                    kernel: kernel.symbol.clone(),
                    ..Launches::default()
                }),
            };
            edit(&mut launches);
            // The driver may have refused every launch.
            if launches.all().next().is_none() {
                return Ok(*launches);
            }
            let json = Document::Launches(launches.clone()).to_json()?;
            let cubin = (!self.folder.join(code).exists()).then_some(&kernel.cubin.bytes[..]);
            let added = json.len() + cubin.map_or(0, <[u8]>::len);
            let bytes = (summary.bytes + added as u64).saturating_sub(old_bytes);
            if bytes > self.most_bytes {
                return Err(io::Error::other(format!(
                    "it has reached its limit of {} MiB",
                    self.most_bytes >> 20
                )));
            }
            cubin.map(|cubin| self.write(code, cubin)).transpose()?;
            self.write(&name, json.as_bytes())?;
            (summary.bytes, summary.kernels) =
                (bytes, summary.kernels + usize::from(old_bytes == 0));
            Ok(*launches)
        });
        let report = |error| {
            self.note_gap(&format!("some launches could not be added ({error}); record a part of the job, where there is room"));
        };
        edited.map_err(report).ok()
    }

    fn change<T>(&self, change: impl FnOnce(&mut Summary) -> io::Result<T>) -> io::Result<T> {
        let turn = self.create(LOCK_FILE)?;
        turn.lock()?;
        let changed = (|| {
            let old = match self.read(SUMMARY_FILE)? {
                Some((Document::Summary(summary), _)) => Some(summary),
                _ => None,
            };
            let mut summary = old.clone().unwrap_or_default();
            let outcome = change(&mut summary)?;
            if Some(&summary) != old.as_ref() {
                self.write(SUMMARY_FILE, Document::Summary(summary).to_json()?.as_bytes())?;
            }
            Ok(outcome)
        })();
        // Closing would not do, if another thread has forked meanwhile.
        turn.unlock().and(changed)
    }

    /// With its size.
    fn read(&self, name: &str) -> io::Result<Option<(Document, u64)>> {
        let path = self.folder.join(name);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let damaged = |reason| io::Error::other(format!("{} {reason}", path.display()));
        Ok(Some((Document::parse(&bytes).map_err(damaged)?, bytes.len() as u64)))
    }

    fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.create(DRAFT_FILE)?.write_all(bytes)?;
        fs::rename(self.folder.join(DRAFT_FILE), self.folder.join(name))
    }

    fn create(&self, name: &str) -> io::Result<fs::File> {
        fs::OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(self.folder.join(name))
    }
}

/// A name for a file, from what it holds or stands for.
pub(crate) fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use warplock_formats::launch::Launch;

    use super::*;

    fn count(store: &Store, symbol: &str) -> Option<u64> {
        let edit = |it: &mut Launches| {
            it.last = Some(Launch::default());
            it.left_out += 1;
        };
        Some(store.edit(&Kernel::with_parameters(symbol, &[]), edit)?.left_out)
    }

    #[test]
    fn a_kernel_with_no_launch_gets_no_file() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::at(folder.path());
        store.edit(&Kernel::with_parameters("a", &[]), |it| it.left_out += 1);
        assert_eq!(store.summary().unwrap(), Summary::default());
    }

    #[test]
    fn writers_that_race_lose_nothing_and_keep_the_files_private() {
        let folder = tempfile::tempdir().unwrap();
        std::thread::scope(|scope| {
            for symbol in ["a", "a", "b", "b"] {
                let store = Store::at(folder.path());
                scope.spawn(move || (0..20).for_each(|_| _ = count(&store, symbol)));
            }
        });
        let store = Store::at(folder.path());
        assert_eq!(count(&store, "a"), Some(41));
        let files: Vec<_> = fs::read_dir(folder.path())
            .unwrap()
            .map(|it| it.unwrap().metadata().unwrap())
            .collect();
        assert!(files.iter().all(|file| file.permissions().mode() & 0o077 == 0));
        let summary = store.summary().unwrap();
        let own = fs::metadata(folder.path().join(SUMMARY_FILE)).unwrap().len();
        assert_eq!(
            (summary.kernels, summary.bytes + own),
            (2, files.iter().map(std::fs::Metadata::len).sum())
        );
    }

    #[test]
    fn a_full_recording_says_so_and_keeps_what_it_has() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store { most_bytes: 500, ..Store::at(folder.path()) };
        assert_eq!(
            [count(&store, "a"), count(&store, "b"), count(&store, "a")],
            [Some(1), None, Some(2)]
        );
        let summary = store.summary().unwrap();
        assert_eq!(summary.kernels, 1);
        assert!(summary.gaps.first().unwrap().contains("its limit"));
    }
}
