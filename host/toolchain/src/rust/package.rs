//! Compiles a cargo package.

use std::path::Path;

use cargo_metadata::{Metadata, TargetKind};
use fs_err as fs;

use super::{Inputs, MODULE_FLAGS, Rust, TRIPLE, diagnostics, ir, lines};
use crate::{Arch, Error, Ptx, Result, Source, cache, process};

/// Whatever the user's profile says, the code is one module with no debug information that ptxas rejects.
const PROFILE: [&str; 3] = [
    "--config=profile.release.lto='fat'",
    "--config=profile.release.codegen-units=1",
    "--config=profile.release.debug=false",
];

impl Rust {
    pub(crate) fn compile_package(&self, source: &Source, arch: Arch) -> Result<Ptx> {
        let manifest = fs::canonicalize(source.file())?;
        let workspace_root = self.metadata(&manifest)?.workspace_root;

        // Cargo knows what is fresh, so it gets a lasting folder. It is not the user's own, which an outer cargo may hold.
        let name = cache::key([manifest.as_os_str().as_encoded_bytes()]);
        let _lock = self.cache.lock("packages", &name)?;
        let folder = self.cache.path("packages", &name);
        let options =
            format!("{:?}", (arch, &source.features, &source.flags, self.compiler()?.identity()));
        let output = folder.join(format!("{}.ptx", cache::key([options])));
        let temporaries = output.with_extension("temps");

        let mut cargo = self.cargo(arch)?;
        cargo
            .current_dir(&workspace_root)
            .env("CARGO_TARGET_DIR", &folder)
            .env("CARGO_BUILD_BUILD_DIR", &folder)
            .args([
                "rustc",
                "--lib",
                "--release",
                "--crate-type=staticlib",
                "--message-format=json",
                // By their times alone, a file that is put back from an older copy would seem unchanged.
                "-Zchecksum-freshness",
            ])
            .args(PROFILE)
            .args(["--manifest-path".as_ref(), manifest.as_path()])
            .args(source.features.iter().map(|feature| format!("--features={feature}")))
            .arg("--")
            .args(MODULE_FLAGS)
            // Cargo names a workspace's own files by relative paths, and no others.
            .arg(lines::mark_as_users(Path::new("")))
            .arg(format!("--emit=asm={}", output.display()))
            .arg(format!("--emit=llvm-ir={}", temporaries.join("module.ll").display()))
            .arg(format!("-Ztemps-dir={}", temporaries.display()))
            .args(&source.flags);
        let finished = process::run(cargo)?;
        let inputs = Inputs::of_cargo(&finished.stdout, workspace_root.as_ref());
        let inspected =
            ir::inspect(&temporaries, &finished.stderr, source, workspace_root.as_ref());
        // After an error of rustc's own, the IR is that of an earlier build.
        let warnings = match diagnostics::of_cargo(finished) {
            Err(error @ Error::Rejected(_)) => Err(error),
            warnings => inspected.and(warnings),
        }? + &self.ignored_flags(workspace_root.as_ref())?;
        let module =
            super::module(&fs::read_to_string(output)?, source, workspace_root.into(), warnings);
        Ok(Ptx { inputs: inputs?, ..module })
    }

    /// A warning if the user has flags that cargo would give to this build. Those of a build script are the host's.
    fn ignored_flags(&self, workspace: &Path) -> Result<String> {
        let mut cargo = self.compiler()?.cargo(&[]);
        cargo.current_dir(workspace).args(["config", "get", "-Zunstable-options"]);
        let settings = process::run(cargo)?.stdout;
        let is_set = |table: &str| {
            settings.lines().any(|line| line.starts_with(&format!("{table}.rustflags =")))
        };
        let has_general = process::setting("RUSTFLAGS").is_some() || is_set("build");
        let has_any = is_set(&format!("target.{TRIPLE}"))
            || has_general && process::setting("OUT_DIR").is_none();
        let warning = "warning: RUSTFLAGS and the `rustflags` of .cargo/config.toml are not used for the GPU; give them after `--`, or to `Source::with_flags`\n";
        Ok(if has_any { warning.to_owned() } else { String::new() })
    }

    fn metadata(&self, manifest: &Path) -> Result<Metadata> {
        let mut cargo = self.compiler()?.cargo(&[]);
        cargo
            .args(["metadata", "--format-version=1", "--no-deps", "--manifest-path"])
            .arg(manifest);
        let metadata: Metadata = serde_json::from_str(&process::run(cargo)?.succeeded()?)
            .map_err(std::io::Error::from)?;

        let package = metadata.packages.iter().filter(|package| package.manifest_path == manifest);
        let mut kinds =
            package.flat_map(|package| &package.targets).flat_map(|target| &target.kind);
        if !kinds.any(|kind| {
            matches!(
                kind,
                TargetKind::Lib | TargetKind::RLib | TargetKind::CDyLib | TargetKind::StaticLib
            )
        }) {
            return Err(Error::NoLibrary(manifest.to_owned()));
        }
        Ok(metadata)
    }
}
