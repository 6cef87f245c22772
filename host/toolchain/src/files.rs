//! How warplock's crates write files: privately while they work, and whole or not at all when they are done.

use std::{
    fs::Permissions,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use fs_err as fs;
use tempfile::TempDir;

use crate::{Error, Result};

/// The permissions of a folder that only its owner may look into.
pub(crate) fn private() -> Permissions {
    Permissions::from_mode(0o700)
}

/// A temporary folder that other users cannot read, since it will hold the user's code.
///
/// # Errors
///
/// If the system's temporary folder cannot be written.
pub fn scratch_folder() -> Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("warplock-").permissions(private()).tempdir();
    folder.map_err(Error::NoScratchSpace)
}

/// Gives the file at `path` new contents. It keeps its permissions, and a link to it stays a link.
///
/// # Errors
///
/// If they cannot be written in full. The file is then as it was.
pub fn replace(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // A device or a pipe, such as /dev/stdout, has no contents to lose.
        return fs::write(path, contents);
    }
    let write = || {
        let file = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let mut draft = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(file.parent().unwrap_or(&file))?;
        old.into_iter().try_for_each(|old| draft.as_file().set_permissions(old.permissions()))?;
        draft.write_all(contents.as_ref())?;
        // Some file systems report a full disk only now.
        draft.as_file().sync_all()?;
        draft.persist(file).map(drop).map_err(io::Error::from)
    };
    write().map_err(|error| {
        io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_file_keeps_its_permissions_and_its_links() {
        let folder = scratch_folder().unwrap();
        let (file, link) = (folder.path().join("file"), folder.path().join("link"));
        replace(&file, "old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
        fs::os::unix::fs::symlink(&file, &link).unwrap();

        replace(&link, "new").unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "new");
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);
        assert!(link.is_symlink());
    }
}
