//! Code that was built beforehand and lies beside the executable, for a machine that has only the driver.

use std::{
    env,
    path::{Path, PathBuf},
};

use fs_err as fs;

use crate::{Cubin, Error, Ptx, Rejection, Result, Source, Target, Toolchain, cache};

const FOLDER: &str = "prebuilt";

/// Tells a bundle's folder from a user's of the same name.
const MARKER: &str = "warplock-bundle";

/// PTX, cubins and listings that a [`Toolchain`] in a program beside them uses in place of its tools.
///
/// They are found by the text and options of their source, so a file that has changed is built afresh.
#[derive(Clone, Debug)]
pub struct Bundle {
    root: PathBuf,
}

impl Bundle {
    /// Starts an empty bundle for the programs in `folder`, in place of any earlier one.
    ///
    /// # Errors
    ///
    /// If `folder` cannot be written, or has something else where the bundle would go.
    pub fn create(folder: &Path) -> Result<Self> {
        let root = folder.join(FOLDER);
        if root.exists() && Self::open(folder).is_none() {
            return Err(Error::NotABundle(root));
        }
        fs::create_dir_all(&root)?;
        fs::write(root.join(MARKER), "")?;
        for entry in fs::read_dir(&root)? {
            let entry = entry?;
            if entry
                .file_name()
                .to_str()
                .is_some_and(|name| name.starts_with(&format!("{MARKER}-")))
            {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(Self { root })
    }

    /// The bundle for the programs in `folder`, if there is one.
    pub fn open(folder: &Path) -> Option<Self> {
        let root = folder.join(FOLDER);
        root.join(MARKER).exists().then_some(Self { root })
    }

    pub(crate) fn beside_executable() -> Option<Self> {
        Self::open(env::current_exe().ok()?.parent()?)
    }

    /// The folder that holds the code.
    pub fn path(&self) -> &Path {
        &self.root
    }

    /// Adds what it takes to launch `source` on `target`.
    ///
    /// # Errors
    ///
    /// As [`Toolchain::build`], or if the bundle cannot be written.
    pub fn add(&self, toolchain: &Toolchain, source: &Source, target: Target) -> Result<()> {
        self.add_cubin(toolchain, source, target).map(drop)
    }

    /// Adds what it takes to check it as well. That a target cannot express it is a result like any other.
    ///
    /// # Errors
    ///
    /// If a tool cannot be run, or the bundle cannot be written.
    pub fn add_with_listing(
        &self,
        toolchain: &Toolchain,
        source: &Source,
        target: Target,
    ) -> Result<()> {
        match self.add_cubin(toolchain, source, target) {
            Ok((cubin, copy)) => {
                Ok(fs::write(copy.with_extension("sass"), toolchain.disassemble(&cubin)?)?)
            }
            Err(Error::Rejected(rejection)) => self.write_ptx(source, target, Err(&rejection)),
            Err(error) => Err(error),
        }
    }

    fn add_cubin(
        &self,
        toolchain: &Toolchain,
        source: &Source,
        target: Target,
    ) -> Result<(Cubin, PathBuf)> {
        let ptx = toolchain.compile(source, target)?;
        let cubin = toolchain.assemble(&ptx, target)?;
        let copy = self.cubin_file(&ptx, target);
        fs::write(&copy, cubin.read()?)?;
        self.write_ptx(source, target, Ok(&ptx))?;
        Ok((cubin, copy))
    }

    fn write_ptx(
        &self,
        source: &Source,
        target: Target,
        ptx: std::result::Result<&Ptx, &Rejection>,
    ) -> Result<()> {
        let json = serde_json::to_vec(&ptx).map_err(std::io::Error::from)?;
        // With its line tables, PTX is several times the size of its cubin.
        Ok(fs::write(self.ptx_file(source, target), zstd::encode_all(json.as_slice(), 0)?)?)
    }

    pub(crate) fn ptx(&self, source: &Source, target: Target) -> Option<Result<Ptx>> {
        let json = zstd::decode_all(fs::File::open(self.ptx_file(source, target)).ok()?).ok()?;
        let ptx: std::result::Result<Ptx, Rejection> = serde_json::from_slice(&json).ok()?;
        Some(ptx.map_err(Error::from))
    }

    pub(crate) fn cubin(&self, ptx: &Ptx, target: Target) -> Option<Cubin> {
        Some(self.cubin_file(ptx, target)).filter(|file| file.exists()).map(Cubin::at)
    }

    pub(crate) fn listing(&self, cubin: &Cubin) -> Option<String> {
        let bundled = Some(cubin.path()).filter(|file| file.starts_with(&self.root))?;
        fs::read_to_string(bundled.with_extension("sass")).ok()
    }

    fn ptx_file(&self, source: &Source, target: Target) -> PathBuf {
        let options = format!("{:?}", (target, source.language(), &source.features, &source.flags));
        self.file([&options, source.text()], "json.zst")
    }

    fn cubin_file(&self, ptx: &Ptx, target: Target) -> PathBuf {
        self.file([&target.to_string(), ptx.text()], "cubin")
    }

    fn file(&self, identity: [&str; 2], extension: &str) -> PathBuf {
        self.root.join(format!("{MARKER}-{}.{extension}", cache::key(identity)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_is_found_by_its_text_and_target_and_not_by_its_name() {
        let folder = tempfile::tempdir().unwrap();
        let bundle = Bundle::create(folder.path()).unwrap();
        let (source, target) = (Source::rust("spin", "one"), Target::MATRIX[0]);
        bundle.write_ptx(&source, target, Ok(&Ptx::new("its PTX".into(), source.file()))).unwrap();

        assert_eq!(
            bundle.ptx(&Source::rust("copy", "one"), target).unwrap().unwrap().text(),
            "its PTX"
        );
        assert!(bundle.ptx(&Source::rust("spin", "two"), target).is_none());
        assert!(bundle.ptx(&source, Target::MATRIX[1]).is_none());
        assert!(bundle.ptx(&source.with_feature("checked"), target).is_none());
    }

    #[test]
    fn a_new_bundle_replaces_the_old_and_spares_other_files() {
        let folder = tempfile::tempdir().unwrap();
        let old = Bundle::create(folder.path()).unwrap();
        let (stale, notes) = (old.file(["a", "b"], "cubin"), old.root.join("notes.txt"));
        for file in [&stale, &notes] {
            fs::write(file, "").unwrap();
        }
        Bundle::create(folder.path()).unwrap();
        assert_eq!((stale.exists(), notes.exists()), (false, true));
    }

    #[test]
    fn a_users_folder_of_the_same_name_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join(FOLDER)).unwrap();
        assert!(matches!(Bundle::create(folder.path()), Err(Error::NotABundle(_))));
    }
}
