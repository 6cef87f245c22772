//! Builds this crate a second time, as a shared library, for the first build to embed.
//!
//! `cargo install` and the wheel deliver one executable, and stable cargo cannot hand a `cdylib` to a dependent.

use std::{env, error::Error, fs, path::PathBuf, process::Command};

/// Set for the second build, which embeds nothing.
const IS_NESTED: &str = "WARPLOCK_RECORDER_IS_NESTED";
const LIBRARY: &str = "libwarplock_recorder.so";

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os(IS_NESTED).is_some() {
        return Ok(fs::write(out.join(LIBRARY), [])?);
    }

    let (target, profile) = (env::var("TARGET")?, env::var("PROFILE")?);
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["rustc", "--lib", "--crate-type=cdylib", "--target", &target]);
    cargo.args((profile == "release").then_some("--release"));
    cargo.arg("--target-dir").arg(&out).env("CARGO_BUILD_BUILD_DIR", &out).env(IS_NESTED, "1");
    // Clippy, which lints the first build.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    if !cargo.args(["--", "-Cstrip=symbols"]).status()?.success() {
        return Err("cannot build the recorder as a shared library".into());
    }
    let built = out.join(target).join(profile).join(LIBRARY);
    fs::copy(&built, out.join(LIBRARY))?;

    // Cargo lists the sources beside the library, as a rule for make. A space in a path has a backslash.
    let rule = fs::read_to_string(built.with_extension("d"))?.replace("\\ ", "\0");
    let sources = rule.split_whitespace().skip(1).map(|source| source.replace('\0', " "));
    for source in sources.filter(|source| !PathBuf::from(source).starts_with(&out)) {
        println!("cargo::rerun-if-changed={source}");
    }
    Ok(())
}
