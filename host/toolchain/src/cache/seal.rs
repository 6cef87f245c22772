//! Records what an entry held when it was made.
//!
//! A file's seal is its hash. A folder's lists the size of each file, since the tools are too large to hash at
//! every use.

use std::{
    io,
    path::{Path, PathBuf},
};

use fs_err as fs;
use walkdir::WalkDir;

const OF_FOLDER: &str = ".complete";

pub(super) fn of_file(file: &Path) -> PathBuf {
    file.with_added_extension("seal")
}

pub(super) fn file(file: &Path) -> io::Result<()> {
    fs::write(of_file(file), hash(file)?)
}

pub(super) fn file_is_intact(file: &Path) -> bool {
    fs::read_to_string(of_file(file)).is_ok_and(|seal| hash(file).is_ok_and(|hash| hash == seal))
}

fn hash(file: &Path) -> io::Result<String> {
    Ok(super::key([fs::read(file)?]))
}

pub(super) fn folder(folder: &Path) -> io::Result<()> {
    let mut sizes = String::new();
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        if let (true, Ok(name)) = (entry.file_type().is_file(), entry.path().strip_prefix(folder)) {
            sizes += &format!("{} {}\n", entry.metadata()?.len(), name.display());
        }
    }
    let draft = folder.join(OF_FOLDER).with_added_extension("draft");
    fs::write(&draft, sizes)?;
    fs::rename(draft, folder.join(OF_FOLDER))
}

pub(super) fn folder_is_intact(folder: &Path) -> bool {
    let is_whole = |line: &str| {
        let (size, name) = line.split_once(' ').unwrap_or_default();
        folder.join(name).metadata().is_ok_and(|file| size.parse() == Ok(file.len()))
    };
    fs::read_to_string(folder.join(OF_FOLDER)).is_ok_and(|sizes| sizes.lines().all(is_whole))
}
