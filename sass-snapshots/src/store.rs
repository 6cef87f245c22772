//! The `.snap` files, read and written as insta does, so that either tool can accept a change.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use fs_err as fs;
use warplock_toolchain::files;

use crate::{Snapshot, heading, package};

const HEADER: &str = "---\nsource: sass-snapshots/tests/kernels.rs\n---\n";

/// A folder of reviewed snapshots.
#[derive(Debug)]
pub struct Store {
    folder: PathBuf,
}

/// A snapshot that is not as it was reviewed.
#[derive(Debug, PartialEq, Eq)]
pub struct Change {
    /// The file's name, without `.snap`.
    pub name: String,
    /// `None` if the snapshot is missing.
    pub reviewed: Option<String>,
    /// `None` if it is an orphan, which no kernel makes.
    pub current: Option<String>,
}

impl Store {
    /// The snapshots of the built-in kernels.
    pub fn of_repository() -> Self {
        Self { folder: package().join("snapshots") }
    }

    /// Where they are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// How `current` differs from the stored snapshots of the kernels for which `is_covered` holds.
    ///
    /// # Errors
    ///
    /// If a file cannot be read.
    pub fn changes(
        &self,
        current: &[Snapshot],
        is_covered: impl Fn(&str) -> bool,
    ) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for Snapshot { name, text } in current {
            let reviewed = self.read(name)?;
            if reviewed.as_deref().map(str::trim_end) != Some(text.trim_end()) {
                changes.push(Change { name: name.clone(), reviewed, current: Some(text.clone()) });
            }
        }
        for entry in fs::read_dir(&self.folder)? {
            let file = entry?.file_name();
            if let Some(name) = file.to_string_lossy().strip_suffix(".snap")
                && is_covered(name.trim_end_matches(".full"))
                && current.iter().all(|snapshot| snapshot.name != name)
            {
                changes.push(Change {
                    name: name.to_owned(),
                    reviewed: self.read(name)?,
                    current: None,
                });
            }
        }
        changes.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(changes)
    }

    /// Makes a change the reviewed state.
    ///
    /// # Errors
    ///
    /// If the file cannot be written or removed.
    pub fn accept(&self, change: &Change) -> Result<()> {
        let file = self.file(&change.name, "snap");
        match &change.current {
            Some(text) => files::replace(&file, format!("{HEADER}{text}"))?,
            None => fs::remove_file(file)?,
        }
        self.withdraw(&change.name)
    }

    /// Leaves a change for `cargo insta review`.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn propose(&self, change: &Change) -> Result<()> {
        let write =
            |text| fs::write(self.file(&change.name, "snap.new"), format!("{HEADER}{text}"));
        Ok(change.current.as_ref().map_or(Ok(()), write)?)
    }

    /// Removes the proposal for a snapshot, if there is one.
    ///
    /// # Errors
    ///
    /// If the file cannot be removed.
    pub fn withdraw(&self, name: &str) -> Result<()> {
        let file = self.file(name, "snap.new");
        if file.exists() {
            fs::remove_file(file)?;
        }
        Ok(())
    }

    fn file(&self, name: &str, extension: &str) -> PathBuf {
        self.folder.join(format!("{name}.{extension}"))
    }

    fn read(&self, name: &str) -> Result<Option<String>> {
        let file = self.file(name, "snap");
        if !file.exists() {
            return Ok(None);
        }
        let stored = insta::Snapshot::from_file(&file)
            .map_err(|error| anyhow!("{}: {error}", file.display()))?;
        Ok(stored.as_text().map(|text| format!("{text}\n")))
    }
}

impl Change {
    /// Refuses a change that other tools made, since a diff would show the tools' differences as the code's.
    ///
    /// # Errors
    ///
    /// If the two sides name different tools.
    pub fn ensure_comparable(&self) -> Result<()> {
        let Some((reviewed, current)) = self.reviewed.as_deref().zip(self.current.as_deref())
        else {
            return Ok(());
        };
        let (reviewed, current) = (heading(reviewed), heading(current));
        ensure!(
            reviewed == current,
            "snapshots are not compared across formats or tool versions: `{}` is \"{reviewed}\", and this run is \"{current}\"; \
             unset WARPLOCK_CUDA, or move every snapshot to these tools with `cargo xtask sass --accept`",
            self.name
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snapshot(name: &str, text: &str) -> Snapshot {
        Snapshot { name: name.into(), text: text.into() }
    }

    fn settle(store: &Store, current: &[Snapshot]) -> Vec<(String, bool, bool)> {
        let changes = store.changes(current, |_| true).unwrap();
        changes.iter().for_each(|change| store.accept(change).unwrap());
        assert_eq!(store.changes(current, |_| true).unwrap(), []);
        changes
            .into_iter()
            .map(|change| (change.name, change.reviewed.is_some(), change.current.is_some()))
            .collect()
    }

    #[test]
    fn changed_missing_and_orphaned_snapshots_are_found_and_accepted() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store { folder: folder.path().into() };
        settle(
            &store,
            &[snapshot("changed", "1\n"), snapshot("orphan.full", "1\n"), snapshot("same", "1\n")],
        );
        assert_eq!(store.changes(&[], |name| name == "other").unwrap(), []);
        assert_eq!(
            settle(
                &store,
                &[snapshot("changed", "2\n"), snapshot("missing", "1\n"), snapshot("same", "1\n")]
            ),
            [
                ("changed".into(), true, true),
                ("missing".into(), false, true),
                ("orphan.full".into(), true, false)
            ]
        );
    }

    #[test]
    fn snapshots_of_other_tools_are_not_compared() {
        let change = |current: &str| Change {
            name: "k".into(),
            reviewed: Some("ptxas 1\na".into()),
            current: Some(current.into()),
        };
        assert!(change("ptxas 1\nb").ensure_comparable().is_ok());
        assert!(
            change("ptxas 2\na")
                .ensure_comparable()
                .unwrap_err()
                .to_string()
                .contains("WARPLOCK_CUDA")
        );
    }
}
