//! Builds `warplock-device`, from the source text that it carries, and the crates that it needs.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use fs_err as fs;
use include_dir::{Dir, DirEntry};
use warplock_device::sources::{LIBRARY, MACROS};

use super::{EDITION, Panic, Rust, TRIPLE, diagnostics, directives};
use crate::{Arch, Result, cache, process};

const MANIFEST: &str = include_str!("dependencies.toml");
const MACROS_MANIFEST: &str = include_str!("macros.toml");
pub(super) const FEATURES: [&str; 2] = ["checked", Panic::REPORT_FEATURE];
const DEPENDENCIES: [&str; 4] = ["bytemuck", "half", "libm", "lock_api"];

/// Changes whenever the library or a dependency of it does.
pub(super) static KEY: LazyLock<String> =
    LazyLock::new(|| cache::key([&key_of(&LIBRARY), &*DEPENDENCIES_KEY]));

static DEPENDENCIES_KEY: LazyLock<String> = LazyLock::new(|| {
    cache::key(MACROS.iter().map(|(_, text)| *text).chain([MANIFEST, MACROS_MANIFEST]))
});

fn key_of(folder: &Dir<'_>) -> String {
    cache::key(folder.entries().iter().map(|entry| match entry {
        DirEntry::Dir(folder) => key_of(folder),
        DirEntry::File(file) => {
            cache::key([file.path().as_os_str().as_encoded_bytes(), file.contents()])
        }
    }))
}

impl Rust {
    /// The flags that let a crate for `arch` use the library, with `features` switched on in both.
    pub(super) fn library_flags(&self, arch: Arch, features: &[String]) -> Result<Vec<String>> {
        let panic = Panic::of(features);
        let mut flags = self.flags(arch, panic)?;
        flags.push(directives::CFG.into());
        flags.extend(self.dependency_flags(panic)?);
        flags.extend(features.iter().map(|feature| format!("--cfg=feature={feature:?}")));

        let folder =
            self.cache.folder("library", &cache::key(flags.iter().chain([&*KEY])), |folder| {
                let sources = folder.join("warplock-device");
                fs::create_dir(&sources)?;
                LIBRARY.extract(sources)?;
                let shell = process::shell()?;
                shell.change_dir(folder);
                let rustc = self.compiler()?.rustc(&shell).args(&flags);
                let rustc = rustc.args([
                    EDITION,
                    "--crate-type=rlib",
                    "--crate-name=warplock_device",
                    "warplock-device/lib.rs",
                ]);
                diagnostics::of_rustc(process::run(rustc)?).map(drop)
            })?;
        flags.push(format!(
            "--extern=warplock_device={}",
            folder.join("libwarplock_device.rlib").display()
        ));
        Ok(flags)
    }

    fn dependency_flags(&self, panic: Panic) -> Result<Vec<String>> {
        let flags = self.portable_flags(panic)?;
        let key = cache::key(flags.iter().map(String::as_str).chain([DEPENDENCIES_KEY.as_str()]));
        let folder = self
            .cache
            .folder("dependencies", &key, |folder| self.build_dependencies(folder, &flags))?;

        let searched = [output_folder(&folder), folder.join("release")];
        let searched =
            searched.iter().map(|folder| format!("-Ldependency={}", folder.join("deps").display()));
        let named = DEPENDENCIES.map(|name| {
            format!(
                "--extern={name}={}",
                output_folder(&folder).join(format!("lib{name}.rlib")).display()
            )
        });
        let macros = folder.join("release/libwarplock_macros.so");
        let macros = format!("--extern=warplock_macros={}", macros.display());
        Ok(searched.chain(named).chain([macros]).collect())
    }

    fn build_dependencies(&self, folder: &Path, flags: &[String]) -> Result<()> {
        eprintln!("Building {} for the GPU, once.", DEPENDENCIES.join(", "));
        fs::write(folder.join("Cargo.toml"), MANIFEST)?;
        fs::write(folder.join("lib.rs"), "#![no_std]")?;
        fs::create_dir(folder.join("macros"))?;
        for (name, text) in MACROS.iter().chain([&("Cargo.toml", MACROS_MANIFEST)]) {
            fs::write(folder.join("macros").join(name), text)?;
        }
        let mut cargo = self.compiler()?.cargo(flags);
        cargo
            .current_dir(folder)
            .env("CARGO_TARGET_DIR", folder)
            .env("CARGO_BUILD_BUILD_DIR", folder);
        // Naming a package has cargo put its rlib in the output folder, under a name without a hash.
        cargo.args(["build", "--release", "--package=dependencies", "--package=warplock-macros"]);
        // These outrank the user's own configuration, which would otherwise reach every snapshot.
        let profile =
            ["debug=false", "opt-level=3", "debug-assertions=false", "overflow-checks=false"];
        cargo.args(profile.map(|setting| format!("--config=profile.release.{setting}")));
        cargo.args(DEPENDENCIES.map(|name| format!("--package={name}")));
        process::run(cargo)?.succeeded().map(drop)
    }
}

fn output_folder(target_folder: &Path) -> PathBuf {
    target_folder.join(TRIPLE).join("release")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gpu_build_has_the_versions_that_the_tests_ran_with() {
        let mut folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
        let lock_file =
            folders.find_map(|folder| fs::read_to_string(folder.join("Cargo.lock")).ok()).unwrap();
        for name in DEPENDENCIES.into_iter().chain(["proc-macro2", "quote", "syn"]) {
            let mut lines = MANIFEST.lines().chain(MACROS_MANIFEST.lines());
            let line = lines.find(|line| line.starts_with(&format!("{name} = "))).unwrap();
            let version = line.split('"').nth(1).unwrap().trim_start_matches('=');
            assert!(
                lock_file.contains(&format!("name = \"{name}\"\nversion = \"{version}\"")),
                "{line}"
            );
        }
    }
}
