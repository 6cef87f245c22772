//! Compiles a cargo package.

use std::path::{Path, PathBuf};

use cargo_metadata::{Metadata, TargetKind};
use fs_err as fs;
use walkdir::WalkDir;

use super::{Inputs, MODULE_FLAGS, Panic, Rust, TRIPLE, diagnostics, directives, ir, lines};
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
        let metadata = self.metadata(&manifest)?;
        ensure_for_gpu(&metadata, &manifest, &source.file())?;
        let workspace_root = metadata.workspace_root;

        // Cargo knows what is fresh, so it gets a lasting folder. It is not the user's own, which an outer cargo may hold.
        let name = cache::key([manifest.as_os_str().as_encoded_bytes()]);
        let _lock = self.cache.lock("packages", &name)?;
        let folder = self.cache.path("packages", &name);
        let options =
            format!("{:?}", (arch, &source.features, &source.flags, self.compiler()?.identity()));
        let output = folder.join(format!("{}.ptx", cache::key([options])));
        let temporaries = output.with_extension("temps");

        let mut flags = self.flags(arch, Panic::of(&source.features))?;
        flags.push(directives::CFG.into());
        let mut cargo = self.compiler()?.cargo(&flags);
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
        let (lost_ordering, warnings) = match diagnostics::of_cargo(finished) {
            Err(error @ Error::Rejected(_)) => return Err(error),
            warnings => (inspected?, warnings? + &self.ignored_flags(workspace_root.as_ref())?),
        };
        let module =
            super::module(&fs::read_to_string(output)?, source, workspace_root.into(), warnings);
        Ok(Ptx { inputs: inputs?, lost_ordering, ..module })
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
        let metadata = serde_json::from_str(&process::run(cargo)?.succeeded()?);
        Ok(metadata.map_err(std::io::Error::from)?)
    }
}

/// A package for the host would fail only at `std`, after its dependencies had taken minutes.
fn ensure_for_gpu(metadata: &Metadata, manifest: &Path, named: &Path) -> Result<()> {
    let package = metadata.packages.iter().filter(|package| package.manifest_path == manifest);
    let library = package.flat_map(|package| &package.targets).find(|target| {
        use TargetKind::{CDyLib, Lib, RLib, StaticLib};
        target.kind.iter().any(|kind| matches!(kind, Lib | RLib | CDyLib | StaticLib))
    });
    if library.is_some_and(|library| mentions(library.src_path.as_ref(), "no_std")) {
        return Ok(());
    }
    let kernels = kernel_crates(named.parent().unwrap_or(named));
    Err(match library {
        None if kernels.is_empty() => Error::NoLibrary(manifest.to_owned()),
        _ => Error::HostPackage { manifest: named.to_owned(), kernels },
    })
}

/// The packages below `folder` that can define kernels.
fn kernel_crates(folder: &Path) -> Vec<PathBuf> {
    const DEPTH: usize = 3;
    let walk = WalkDir::new(Path::new(".").join(folder)).max_depth(DEPTH).sort_by_file_name();
    let folders = walk.into_iter().filter_entry(|it| it.file_name() != "target").flatten();
    let crates = folders.filter(|it| {
        ["abi_ptx", "#[kernel"].iter().any(|word| mentions(&it.path().join("src/lib.rs"), word))
    });
    crates.map(|it| it.path().components().collect()).collect()
}

fn mentions(file: &Path, word: &str) -> bool {
    fs::read(file).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(word))
}
