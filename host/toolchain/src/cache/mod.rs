//! The per-user cache. An entry is whole or absent, whatever races for it or is killed on the way,
//! and one that has been damaged since is made again.

mod seal;
mod space;

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use fs_err as fs;
use sha2::{Digest, Sha256};

use crate::{Error, Result, files};

/// The name of an entry: a hash of all that went into it.
pub(crate) fn key<Part: AsRef<[u8]>>(parts: impl IntoIterator<Item = Part>) -> String {
    let mut hash = Sha256::new_with_prefix(env!("CARGO_PKG_VERSION"));
    for part in parts {
        hash.update(part.as_ref().len().to_le_bytes());
        hash.update(part);
    }
    hex::encode(&hash.finalize()[..12])
}

#[derive(Clone, Debug)]
pub(crate) struct Cache {
    root: PathBuf,
}

impl Cache {
    pub(crate) fn of_user() -> Result<Self> {
        match crate::process::setting("WARPLOCK_CACHE") {
            // The user may keep other things there, and the cache removes what is in its own folder.
            Some(place) => Self::at(&Path::new(&place).join("warplock-cache")),
            None => {
                let folders = etcetera::choose_base_strategy().map_err(|_| Error::NoCache)?;
                Self::at(&folders.cache_dir().join("warplock"))
            }
        }
    }

    pub(crate) fn at(root: &Path) -> Result<Self> {
        Ok(Self { root: std::path::absolute(root)? })
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn path(&self, kind: &str, name: &str) -> PathBuf {
        self.root.join(kind).join(name)
    }

    /// The folder `kind/name`, filled by `fill` unless that has been done.
    ///
    /// It is filled in place, because compilers record the paths of what they read.
    pub(crate) fn folder(
        &self,
        kind: &str,
        name: &str,
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let folder = self.path(kind, name);
        if !self.has_folder(kind, name) {
            let _lock = self.lock(kind, name)?;
            if !self.has_folder(kind, name) {
                if folder.exists() {
                    fs::remove_dir_all(&folder)?;
                }
                fs::create_dir(&folder)?;
                fill(&folder)?;
                seal::folder(&folder).map_err(Error::UnwritableCache)?;
            }
        }
        space::note_use(&folder);
        Ok(folder)
    }

    pub(crate) fn has_folder(&self, kind: &str, name: &str) -> bool {
        seal::folder_is_intact(&self.path(kind, name))
    }

    /// The file `kind/name`, if it is there as it was written.
    pub(crate) fn existing_file(&self, kind: &str, name: &str) -> Option<PathBuf> {
        Some(self.path(kind, name))
            .filter(|file| seal::file_is_intact(file))
            .inspect(|file| space::note_use(file))
    }

    /// The file `kind/name`, written by `write` unless it is there.
    pub(crate) fn file(
        &self,
        kind: &str,
        name: &str,
        write: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        if let Some(file) = self.existing_file(kind, name) {
            return Ok(file);
        }
        static TRIMMED: std::sync::Once = std::sync::Once::new();
        TRIMMED.call_once(|| self.trim(space::LIMIT));

        let scratch = tempfile::tempdir_in(self.prepare(kind)?).map_err(Error::UnwritableCache)?;
        let (draft, file) = (scratch.path().join(name), self.path(kind, name));
        write(&draft)?;
        // ptxas does not notice a full disk, and writing the seal does.
        seal::file(&draft).map_err(Error::UnwritableCache)?;
        fs::rename(&draft, &file)?;
        fs::rename(seal::of_file(&draft), seal::of_file(&file))?;
        Ok(file)
    }

    /// Keeps other threads and processes from `kind/name` until the result is dropped or its process dies.
    pub(crate) fn lock(&self, kind: &str, name: &str) -> Result<fs::File> {
        let path = self.prepare(kind)?.join(format!("{name}.lock"));
        let file = fs::File::create(path).map_err(Error::UnwritableCache)?;
        file.lock()?;
        space::note_use(&self.path(kind, name));
        Ok(file)
    }

    fn prepare(&self, kind: &str) -> Result<PathBuf> {
        let folder = self.root.join(kind);
        fs::create_dir_all(&folder).map_err(Error::UnwritableCache)?;
        if space::GROWING.contains(&kind) {
            // These are made from the user's code. In a cache that a team shares, only the owner can do this.
            _ = fs::set_permissions(&folder, files::private());
        }
        Ok(folder)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use super::*;

    #[test]
    fn parts_do_not_run_together() {
        assert_ne!(key(["ab", "c"]), key(["a", "bc"]));
    }

    #[test]
    fn racing_threads_fill_a_folder_once_and_all_see_it_whole() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path()).unwrap();
        let fills = AtomicU32::new(0);
        let fill = |folder: &Path| {
            fills.fetch_add(1, Relaxed);
            std::thread::sleep(std::time::Duration::from_millis(30));
            Ok(fs::write(folder.join("tool"), "")?)
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    assert!(cache.folder("tools", "a", fill).unwrap().join("tool").exists());
                });
            }
        });
        assert_eq!(fills.into_inner(), 1);
    }

    #[test]
    fn what_an_interrupted_run_left_is_not_used() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path()).unwrap();
        let interrupted =
            |path: &Path| fs::write(path, "half").and(Err(std::io::ErrorKind::Interrupted.into()));

        cache.folder("tools", "a", |folder| Ok(interrupted(&folder.join("stale"))?)).unwrap_err();
        assert!(!cache.folder("tools", "a", |_| Ok(())).unwrap().join("stale").exists());

        cache.file("code", "b", |file| Ok(interrupted(file)?)).unwrap_err();
        let file = cache.file("code", "b", |file| Ok(fs::write(file, "whole")?)).unwrap();
        assert_eq!(fs::read_to_string(file).unwrap(), "whole");
    }

    #[test]
    fn an_entry_that_was_damaged_is_made_again() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path()).unwrap();
        let file = || cache.file("code", "a", |file| Ok(fs::write(file, "whole")?)).unwrap();
        let tool = || {
            let fill = |folder: &Path| Ok(fs::write(folder.join("my tool"), "whole")?);
            cache.folder("tools", "a", fill).unwrap().join("my tool")
        };
        fs::write(file(), "whale").unwrap();
        fs::write(tool(), "who").unwrap();
        assert_eq!([file(), tool()].map(|it| fs::read_to_string(it).unwrap()), ["whole"; 2]);
        fs::remove_file(tool()).unwrap();
        assert!(!cache.has_folder("tools", "a"));
    }

    #[test]
    fn an_unusable_cache_names_the_setting() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let error = Cache::at(file.path()).unwrap().folder("tools", "a", |_| Ok(())).unwrap_err();
        assert!(error.to_string().contains("WARPLOCK_CACHE"), "{error}");
    }
}
