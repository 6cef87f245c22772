//! Code that a [`Toolchain`](crate::Toolchain) can build.

use std::path::{Path, PathBuf};

use fs_err as fs;
use warplock_formats::text;

use crate::{Error, Result};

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
    /// Of two that a text could be in, the earlier is the likelier.
    const ALL: [Self; 4] = [Self::Ptx, Self::Rust, Self::Cargo, Self::Cuda];

    /// Whether `text` could be in it. This goes by what lines begin with, so that a comment cannot mislead it.
    #[doc(hidden)]
    pub fn fits(self, text: &str) -> bool {
        let begins = |starts: &[&str]| {
            text.lines().any(|line| starts.iter().any(|start| line.trim_start().starts_with(start)))
        };
        match self {
            Self::Ptx => warplock_formats::ptx::is_module(text),
            Self::Rust => begins(&["#![", "#[unsafe(no_mangle)]"]),
            Self::Cargo => begins(&["[package]", "[workspace]"]),
            Self::Cuda => {
                begins(&["#include"]) || text.contains("__global__") || text.contains("__device__")
            }
        }
    }

    /// The one that a file's extension stands for.
    #[doc(hidden)]
    pub fn of_name(file: &Path) -> Option<Self> {
        match file.extension()?.to_str()? {
            "rs" => Some(Self::Rust),
            "cu" | "cuh" => Some(Self::Cuda),
            "ptx" => Some(Self::Ptx),
            _ => None,
        }
    }

    /// The name settles a doubt. CUDA C++ can hide all its marks in macros, and ptxas is the judge of PTX.
    fn of(file: &Path, text: &str) -> Option<Self> {
        let named = Self::of_name(file);
        let fitting = named.into_iter().chain(Self::ALL).find(|language| language.fits(text));
        fitting.or(named.filter(|&language| language != Self::Rust))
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
    /// The size of the largest file that is read.
    pub const MAX_BYTES: u64 = 256 << 20;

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

    /// Reads a file or the folder of a cargo package. The content tells the language, and the extension
    /// settles a doubt.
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
        if fs::metadata(&path)?.len() > Self::MAX_BYTES {
            return Err(Error::SourceTooLarge(path));
        }
        let text = text::read(&path)?;
        let language =
            Language::of(&path, &text).ok_or_else(|| Error::UnknownLanguage(path.clone()))?;
        Ok(Self { path: Some(path), ..Self::saved(named, language, text) })
    }

    /// The `text` of the file at `path`, for a caller that has read it and knows its language.
    pub fn saved(path: &Path, language: Language, text: String) -> Self {
        let name = path.file_stem().unwrap_or(path.as_os_str()).to_string_lossy().into_owned();
        Self { path: Some(path.to_owned()), ..Self::new(name, language, text) }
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
            (
                "auto p = R\"(\n.version 8.0\n.target sm_75\n)\"; __device__ int i;",
                Some(Language::Cuda),
            ),
            ("Dear reader,\n", None),
        ] {
            assert_eq!(Language::of("k".as_ref(), text), language, "{text}");
        }
    }

    #[test]
    fn the_extension_only_settles_a_doubt() {
        let of = |file: &str, text| Language::of(file.as_ref(), text);
        assert_eq!(of("k.cu", "/*\n#![no_std]\n*/ __global__ void k() {}"), Some(Language::Cuda));
        assert_eq!(of("k.cu", "KERNEL(k) {}"), Some(Language::Cuda));
        assert_eq!(of("k.cu", "#![no_std]"), Some(Language::Rust));
    }

    #[test]
    fn a_byte_order_mark_is_not_part_of_the_text() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "\u{feff}#![no_std]\r\n").unwrap();
        assert_eq!(Source::read(&file).unwrap().text(), "#![no_std]\r\n");
    }
}
