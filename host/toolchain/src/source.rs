//! Code that a [`Toolchain`](crate::Toolchain) can build.

use std::path::{Path, PathBuf};

use fs_err as fs;

use crate::{Error, Result};

pub(crate) const MAX_BYTES: u64 = 256 << 20;

/// What a [`Source`] is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Language {
    /// One Rust file. It can use `warplock_device`, `bytemuck`, `half` and `lock_api`.
    Rust,
    /// A cargo package with dependencies of its own.
    Cargo,
    /// CUDA C++.
    Cuda,
    /// PTX.
    Ptx,
}

impl Language {
    /// Tells the language by what lines begin with, so that a comment cannot mislead it.
    fn of(text: &str) -> Option<Self> {
        let begins = |starts: &[&str]| {
            text.lines().any(|line| starts.iter().any(|start| line.trim_start().starts_with(start)))
        };
        if begins(&[".version"]) && begins(&[".target"]) {
            Some(Self::Ptx)
        } else if begins(&["#![", "#[unsafe(no_mangle)]"]) {
            Some(Self::Rust)
        } else if begins(&["[package]", "[workspace]"]) {
            Some(Self::Cargo)
        } else if begins(&["#include"]) || text.contains("__global__") {
            Some(Self::Cuda)
        } else {
            None
        }
    }
}

/// Code with GPU kernels in it, and the options to build it with.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    language: Language,
    text: String,
    path: Option<PathBuf>,
    pub(crate) features: Vec<String>,
    pub(crate) flags: Vec<String>,
}

impl Source {
    fn new(name: String, language: Language, text: String) -> Self {
        Self { name, language, text, path: None, features: Vec::new(), flags: Vec::new() }
    }

    /// One Rust file's worth of text.
    pub fn rust(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(name.into(), Language::Rust, text.into())
    }

    /// CUDA C++ text. It is built with the pinned nvcc, where a file is built with the one on `PATH`.
    pub fn cuda(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(name.into(), Language::Cuda, text.into())
    }

    /// PTX text.
    pub fn ptx(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(name.into(), Language::Ptx, text.into())
    }

    /// Reads a file, whose content tells its language, or the folder of a cargo package.
    ///
    /// # Errors
    ///
    /// If it cannot be read, is over 256 MiB, or is in no known language.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let named = path.as_ref();
        let path = if named.is_dir() { named.join("Cargo.toml") } else { named.to_owned() };
        if named.is_dir() && !path.exists() {
            return Err(Error::NoManifest(named.to_owned()));
        }
        if fs::metadata(&path)?.len() > MAX_BYTES {
            return Err(Error::SourceTooLarge(path));
        }
        let text = encoding_rs::UTF_8.decode(&fs::read(&path)?).0.into_owned();
        let language = Language::of(&text).ok_or_else(|| Error::UnknownLanguage(path.clone()))?;
        let name = named.file_stem().unwrap_or(named.as_os_str()).to_string_lossy().into_owned();
        Ok(Self { path: Some(path), ..Self::new(name, language, text) })
    }

    /// Switches on a cargo feature: of the package, or for a single Rust file, of `warplock-device`.
    #[must_use]
    pub fn with_feature(mut self, feature: impl Into<String>) -> Self {
        self.features.push(feature.into());
        self
    }

    /// Adds flags for the compiler, which is rustc or nvcc.
    #[must_use]
    pub fn with_flags(mut self, flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// The name that it was given, or its file's without the extension.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it is written in.
    pub fn language(&self) -> Language {
        self.language
    }

    /// Its text; for a cargo package, the manifest's.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The file that it was read from.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Whether it is CUDA C++ with flags that decide its machine code, so that only
    /// [`compile_as_configured`](crate::Toolchain::compile_as_configured) gives what a program would hold.
    pub fn is_configured(&self) -> bool {
        const FLAGS: [&str; 8] = [
            "arch",
            "gpu-architecture",
            "code",
            "gpu-code",
            "gencode",
            "generate-code",
            "Xptxas",
            "ptxas-options",
        ];
        let mut names =
            self.flags.iter().filter_map(|flag| flag.strip_prefix('-')?.split('=').next());
        self.language == Language::Cuda
            && names.any(|name| FLAGS.contains(&name.trim_start_matches('-')))
    }

    /// The file that diagnostics and line tables name: the one it was read from, or one made of its name.
    pub fn file(&self) -> PathBuf {
        let extension = match self.language {
            Language::Rust | Language::Cargo => "rs",
            Language::Cuda => "cu",
            Language::Ptx => "ptx",
        };
        self.path.clone().unwrap_or_else(|| format!("{}.{extension}", self.identifier()).into())
    }

    /// The name, made fit to be a crate's or a file's.
    pub(crate) fn identifier(&self) -> String {
        self.name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
    }

    /// Makes [`file`](Self::file) exist as seen from the folder of the returned shell.
    pub(crate) fn stage(&self, scratch: &Path) -> Result<xshell::Shell> {
        let shell = crate::process::shell()?;
        if self.path.is_none() {
            fs::write(scratch.join(self.file()), &self.text)?;
            shell.change_dir(scratch);
        }
        Ok(shell)
    }

    /// All that decides what the compiler makes of this source, short of other files that it includes.
    pub(crate) fn key(&self) -> String {
        let options = format!("{:?}", (self.file(), self.language, &self.features, &self.flags));
        crate::cache::key([&options, &self.text])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_language_is_told_by_content() {
        for (text, language) in [
            ("// #![no_std]\n.version 8.7\n.target sm_52\n", Some(Language::Ptx)),
            ("//! Like a __global__ function.\n#![no_std]\n", Some(Language::Rust)),
            ("// .version\r\nextern \"C\" __global__ void k() {}\r\n", Some(Language::Cuda)),
            ("[package]\nname = \"k\"\n", Some(Language::Cargo)),
            ("Dear reader,\n", None),
        ] {
            assert_eq!(Language::of(text), language, "{text}");
        }
    }

    #[test]
    fn a_byte_order_mark_is_not_part_of_the_text() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "\u{feff}#![no_std]\r\n").unwrap();
        assert_eq!(Source::read(&file).unwrap().text(), "#![no_std]\r\n");
    }
}
