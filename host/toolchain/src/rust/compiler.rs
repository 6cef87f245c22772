//! Finds an installed Rust toolchain. It never installs one.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use once_cell::sync::OnceCell;
use rustc_version::VersionMeta;
use xshell::cmd;

use super::TRIPLE;
use crate::{Arch, Error, Rejection, Result, process};

/// Snapshots need one fixed compiler, and 1.97 drops the targets below `sm_70`, which are the ones that deadlock.
pub(crate) const PINNED: &str = "1.95.0";

#[derive(Debug)]
pub(super) struct Compiler {
    pub(super) root: PathBuf,
    pub(super) version: VersionMeta,
    /// What it prints of the GPUs that it builds for.
    gpus: OnceCell<String>,
}

impl Compiler {
    pub(super) fn find(choice: Option<&str>) -> Result<Self> {
        match choice {
            Some(name) => {
                Self::on_path(Some(name)).ok_or_else(|| Error::NoSuchRust(name.to_owned()))
            }
            // The pinned release may go by its number, be today's stable, or have come without rustup.
            None => [Some(PINNED), Some("stable"), None]
                .into_iter()
                .filter_map(Self::on_path)
                .find(Self::is_pinned)
                .ok_or(Error::NoPinnedRust),
        }
    }

    fn on_path(toolchain: Option<&str>) -> Option<Self> {
        let shell = process::shell().ok()?;
        let rustc = match toolchain {
            Some(name) => cmd!(shell, "rustup which --toolchain={name} rustc"),
            None => cmd!(shell, "rustc --print sysroot"),
        };
        let answer = process::run(rustc.env("RUSTUP_AUTO_INSTALL", "0")).ok()?.succeeded().ok()?;
        let answer = answer.trim_end();
        let root =
            Path::new(answer.strip_suffix("/bin/rustc").unwrap_or(answer)).canonicalize().ok()?;
        let version = VersionMeta::for_command(Command::new(root.join("bin/rustc"))).ok()?;
        Some(Self { root, version, gpus: OnceCell::new() })
    }

    pub(super) fn is_pinned(&self) -> bool {
        self.release() == PINNED
    }

    pub(super) fn release(&self) -> String {
        self.version.semver.to_string()
    }

    /// Tells this build of the compiler from every other.
    pub(super) fn identity(&self) -> &str {
        &self.version.short_version_string
    }

    /// Given a GPU that it does not know, rustc may only warn, and build for another.
    pub(super) fn ensure_supports(&self, arch: Arch) -> Result<()> {
        let gpus = self.gpus.get_or_try_init(|| {
            process::run(self.rustc(&process::shell()?).arg("--print=target-cpus"))?.succeeded()
        })?;
        let name = arch.to_string();
        if gpus.split_whitespace().any(|gpu| gpu == name) {
            return Ok(());
        }
        let reason = format!("Rust {} has no target {name}", self.release());
        let diagnostics = format!("{reason}; name another target, or use Rust {PINNED}");
        Err(Rejection { tool: "rustc".into(), reason, diagnostics }.into())
    }

    pub(super) fn program(&self, name: &str) -> PathBuf {
        self.root.join("bin").join(name)
    }

    pub(super) fn rustc<'a>(&self, shell: &'a xshell::Shell) -> xshell::Cmd<'a> {
        let rustc = self.program("rustc");
        cmd!(shell, "{rustc} --target={TRIPLE} --error-format=json -Copt-level=3 -Ccodegen-units=1")
            .env("RUSTC_BOOTSTRAP", "1")
    }

    /// A cargo that builds for the GPU with `flags`, even from within a build script or `cargo clippy`.
    pub(super) fn cargo(&self, flags: &[String]) -> Command {
        let mut cargo = Command::new(self.program("cargo"));
        cargo
            .env("RUSTC", self.program("rustc"))
            .env("RUSTC_BOOTSTRAP", "1")
            .env("RUSTC_WRAPPER", "")
            .env("RUSTC_WORKSPACE_WRAPPER", "")
            .env("CARGO_BUILD_TARGET", TRIPLE)
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        // These describe the package whose build script is running, and would mislead the others' scripts.
        let is_inherited = |name: &str| {
            ["CARGO_CFG_", "CARGO_FEATURE_"].iter().any(|prefix| name.starts_with(prefix))
        };
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_inherited))
        {
            cargo.env_remove(name);
        }
        cargo
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_refused_unless_the_compiler_lists_it() {
        let mut compiler = Compiler::find(None).unwrap();
        let (dropped, kept) = ("sm_61".parse().unwrap(), "sm_70".parse().unwrap());
        compiler.ensure_supports(dropped).unwrap();

        compiler.gpus =
            "Available CPUs:\n    sm_610\n    sm_70 - This is the default\n".to_owned().into();
        compiler.ensure_supports(kept).unwrap();
        let Err(Error::Rejected(rejection)) = compiler.ensure_supports(dropped) else { panic!() };
        assert_eq!(rejection.reason(), "Rust 1.95.0 has no target sm_61");
    }
}
