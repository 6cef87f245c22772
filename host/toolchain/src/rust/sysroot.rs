//! Builds `core` for the GPU.

use std::path::PathBuf;

use rustc_build_sysroot::{SysrootBuilder, SysrootConfig};

use super::{PINNED, Panic, Rust, TRIPLE};
use crate::{
    Error, Result, cache,
    package::{self, Package},
};

const RUST_SRC: Package = Package {
    name: "rust-src",
    version: PINNED,
    build: "unix_1",
    platform: "noarch",
    bytes: 4_555_610,
    sha256: "a7b1e29ef7ed01394b4df8a74dc26a75b51107cad1a9a3140b784ae12e78c97e",
};

const LIBRARY: &str = "lib/rustlib/src/rust/library";

impl Rust {
    pub(super) fn sysroot(&self, panic: Panic) -> Result<PathBuf> {
        let compiler = self.compiler()?;
        let key = cache::key([compiler.identity()].into_iter().chain(panic.common_flags()));
        self.cache.folder("sysroots", &key, |folder| {
            let sources = self.library_sources()?;
            eprintln!("Building `core` for the GPU with {}, once.", compiler.identity());
            let mut cargo = compiler.cargo(&[]);
            cargo.current_dir(folder);
            SysrootBuilder::new(folder, TRIPLE)
                .sysroot_config(SysrootConfig::NoStd)
                .cargo(cargo)
                .rustc_version(compiler.version.clone())
                .rustflags(panic.common_flags())
                .build_from_source(&sources)
                .map(drop)
                .map_err(|error| Error::tool("building `core`", error))
        })
    }

    fn library_sources(&self) -> Result<PathBuf> {
        let compiler = self.compiler()?;
        let own = compiler.root.join(LIBRARY);
        match &self.choice {
            _ if own.join("core").exists() => Ok(own),
            Some(name) if !compiler.is_pinned() => Err(Error::NoRustSource(name.clone())),
            _ => {
                let terms = "It is the source of Rust's standard library.";
                Ok(package::install(&self.cache, "rust-src", &[RUST_SRC], terms)?.join(LIBRARY))
            }
        }
    }
}
