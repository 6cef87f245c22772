//! `cargo xtask lint`.

use std::{
    fmt::Write,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anstream::eprintln;
use anyhow::Result;
use fs_err as fs;
use itertools::Itertools;
use warplock_toolchain::Toolchain;
use xshell::{Cmd, Shell, cmd};

use crate::root;

/// One target for each set of `cfg`s that the library has.
const LIBRARY_TARGETS: [&str; 5] = ["sm_52", "sm_61", "sm_75", "sm_80", "sm_90"];
/// A target that can express every kernel.
const KERNEL_TARGET: &str = "sm_90";
/// A workspace of its own. `.ci/outsider` lints its host side as it builds it.
const EXAMPLE: &str = "examples/bank";

/// The oldest bindings that `warplock-gpu` takes, with the driver linked.
const OWN_CUDARC: [&str; 3] = [
    "--package=warplock-gpu",
    "--no-default-features",
    "--features=cudarc/cuda-12040,cudarc/dynamic-linking",
];

/// Run rustfmt, clippy (host and GPU) and rustdoc, with warnings denied
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Only clippy, on the library and the kernels as they are built for the GPU
    #[arg(long)]
    gpu: bool,
}

impl Args {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let shell = Shell::new()?;
        shell.change_dir(root());
        let kernels = &kernel_files(&shell)?;

        let mut checks = if self.gpu { Vec::new() } else { host_checks(&shell, kernels) };
        checks.extend(gpu_checks(kernels)?.into_iter().map(|check| ("mend the GPU's code", check)));

        let mut remedies = Vec::new();
        for (remedy, mut check) in checks {
            if !check.status()?.success() {
                remedies.push(remedy);
            }
        }
        remedies.iter().dedup().for_each(|remedy| eprintln!("error: a check failed; {remedy}"));
        Ok(if remedies.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// Each check, with what to do when it fails.
fn host_checks(shell: &Shell, kernels: &[PathBuf]) -> Vec<(&'static str, Command)> {
    let cargo = || cmd!(shell, "cargo");
    let example = cmd!(shell, "cargo fmt --check --manifest-path {EXAMPLE}/Cargo.toml");
    let example = example.args(["--package=bank", "--package=bank-kernels"]);
    let loom = cargo().env("RUSTFLAGS", "--cfg loom").env("CARGO_TARGET_DIR", "target/loom");
    let rustdoc = || {
        cmd!(shell, "cargo doc --workspace --no-deps --document-private-items")
            .env("RUSTDOCFLAGS", "-Dwarnings")
    };
    let device = |cargo: Cmd<'_>, features| {
        clippy(cargo.into(), &["--package=warplock-device", "--all-targets", features])
    };
    vec![
        ("run `cargo fmt --all`", cmd!(shell, "cargo fmt --all --check").into()),
        ("run `cargo fmt` in the example", example.into()),
        ("run `rustfmt` on the kernel", cmd!(shell, "rustfmt --check {kernels...}").into()),
        ("mend the host's code", clippy(cargo().into(), &["--workspace", "--all-targets"])),
        ("mend the checked build", device(cargo(), "--features=checked")),
        ("mend the build for loom", device(loom, "--features=")),
        (
            "mend warplock-gpu for a program that picks cudarc's features",
            clippy(cargo().into(), &OWN_CUDARC),
        ),
        (
            "mend warplock-toolchain without its feature `fetch`",
            clippy(cargo().into(), &["--package=warplock-toolchain", "--no-default-features"]),
        ),
        (
            "mend xtask without its feature `everything`",
            clippy(cargo().into(), &["--package=xtask", "--examples", "--no-default-features"]),
        ),
        ("mend the docs", rustdoc().into()),
        // Only with this flag does cargo resolve the dependencies of xtask, which is an example.
        ("mend the docs", rustdoc().arg("--examples").into()),
    ]
}

fn clippy(mut cargo: Command, selection: &[&str]) -> Command {
    cargo.arg("clippy").arg("--keep-going").args(selection).args(["--", "-Dwarnings"]);
    cargo
}

/// The one-file kernels, which belong to no package, so that cargo does not see them.
fn kernel_files(shell: &Shell) -> Result<Vec<PathBuf>> {
    let files =
        cmd!(shell, "git grep --untracked -lzF no_std -- *.rs :!*/src/* :!releases").read()?;
    // A test that quotes a kernel has items of its own first.
    let is_kernel = |text: String| {
        let mut attributes = text.lines().take_while(|line| !line.starts_with(char::is_alphabetic));
        attributes.any(|line| line == "#![no_std]")
    };
    let files = files.split_terminator('\0').map(|file| root().join(file));
    Ok(files.filter(|file| fs::read_to_string(file).is_ok_and(is_kernel)).collect())
}

fn gpu_checks(kernels: &[PathBuf]) -> Result<Vec<Command>> {
    let toolchain = Toolchain::new()?;
    let folder = root().join("target/gpu-lint");
    write_package(&folder, kernels)?;

    let check = |target: &str, workspace: &Path, selection: &[&str]| -> Result<Command> {
        let mut cargo = toolchain.cargo(target.parse()?)?;
        cargo.current_dir(workspace).env("CARGO_TARGET_DIR", folder.join("target"));
        Ok(clippy(cargo, selection))
    };
    let builds = LIBRARY_TARGETS
        .into_iter()
        .cartesian_product(["--features=", "--features=checked,panic-report"]);
    let library = builds
        .map(|(target, features)| check(target, root(), &["--package=warplock-device", features]));
    let example = check(KERNEL_TARGET, &root().join(EXAMPLE), &["--package=bank-kernels"]);
    library.chain([check(KERNEL_TARGET, &folder, &["--examples"]), example]).collect()
}

/// Writes a package that has each kernel as an example, and the workspace's lints.
fn write_package(folder: &Path, kernels: &[PathBuf]) -> Result<()> {
    let workspace: toml::Table = fs::read_to_string(root().join("Cargo.toml"))?.parse()?;
    let workspace = &workspace["workspace"];
    let mut manifest = toml::toml! {
        [package]
        name = "kernels"
        edition = "2024"
        [workspace]
        [dependencies]
        bytemuck = { version = "1", features = ["derive"] }
        half = { version = "2", default-features = false }
        lock_api = { version = "0.5", default-features = false }
        warplock-device = { path = "../../device" }
        [lints]
    };
    manifest["lints"] = workspace["lints"].clone();
    // As the toolchain builds them: a slice is how a kernel takes a buffer.
    if let Some(lints) = manifest["lints"]["rust"].as_table_mut() {
        lints.insert("improper_ctypes_definitions".into(), "allow".into());
    }

    let mut manifest = manifest.to_string();
    for (index, kernel) in kernels.iter().enumerate() {
        let path = toml::Value::from(kernel.to_string_lossy().as_ref());
        writeln!(
            manifest,
            "[[example]]\nname = 'kernel{index}'\npath = {path}\ncrate-type = ['lib']"
        )?;
    }
    fs::create_dir_all(folder)?;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    for file in ["Cargo.lock", "clippy.toml"] {
        fs::copy(root().join(file), folder.join(file))?;
    }
    Ok(())
}
