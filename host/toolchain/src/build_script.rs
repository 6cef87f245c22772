//! The way in from a `build.rs`.

use std::{
    error::Error,
    path::{Path, PathBuf},
};

use crate::{Language, Ptx, Source, Target, Toolchain, files};

/// Builds Rust kernels from a `build.rs`, and has cargo run it again when anything that they read changes.
///
/// ```no_run
/// warplock_toolchain::Build::new("kernels").ptx("sm_75", "kernels.ptx");
/// ```
///
/// The program then embeds the code with `include_bytes!(concat!(env!("OUT_DIR"), "/kernels.ptx"))`.
/// If it cannot be built, the script prints why and exits with a failure.
#[derive(Clone, Debug)]
#[must_use = "nothing is built before `ptx` or `cubin` is called"]
pub struct Build {
    path: PathBuf,
    features: Vec<String>,
}

#[derive(Clone, Copy)]
enum Form {
    Ptx,
    Cubin,
}

impl Build {
    /// The kernels of the cargo package in this folder, or of this one Rust file.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), features: Vec::new() }
    }

    /// Switches on a cargo feature: of the package, or for a single file, of `warplock-device`.
    pub fn feature(mut self, feature: impl Into<String>) -> Self {
        self.features.push(feature.into());
        self
    }

    /// Writes PTX for a [target](Target), such as `sm_75`, to `file` in `OUT_DIR`. The driver assembles it
    /// for that GPU or any later one.
    pub fn ptx(&self, target: &str, file: impl AsRef<Path>) {
        self.run(target, file.as_ref(), Form::Ptx);
    }

    /// Writes machine code for a [target](Target) to `file` in `OUT_DIR`. It runs on GPUs of that generation
    /// alone, exactly as it was reviewed.
    pub fn cubin(&self, target: &str, file: impl AsRef<Path>) {
        self.run(target, file.as_ref(), Form::Cubin);
    }

    fn run(&self, target: &str, file: &Path, form: Form) {
        match self.write(target, file, form) {
            Ok(ptx) => print!("{}", instructions(&self.path, &ptx)),
            Err(error) => {
                // Cargo shows stderr as it is, and runs a script that failed again whatever has changed.
                eprintln!("error: cannot build {} for {target}: {error}", self.path.display());
                std::process::exit(1);
            }
        }
    }

    fn write(&self, target: &str, file: &Path, form: Form) -> Result<Ptx, Box<dyn Error>> {
        let folder =
            std::env::var_os("OUT_DIR").ok_or("OUT_DIR is not set; call this from a build.rs")?;
        let target: Target = target.parse()?;
        let source = self.features.iter().fold(Source::read(&self.path)?, Source::with_feature);
        if !matches!(source.language(), Language::Rust | Language::Cargo) {
            return Err("it is not Rust; name a Rust file or the folder of a cargo package".into());
        }

        let toolchain = Toolchain::new()?;
        let ptx = toolchain.compile(&source, target)?;
        ptx.ensure_orderings_kept()?;
        let file = Path::new(&folder).join(file);
        match form {
            Form::Ptx => files::replace(&file, ptx.text())?,
            Form::Cubin => files::replace(&file, toolchain.assemble(&ptx, target)?.read()?)?,
        }
        Ok(ptx)
    }
}

/// What cargo is told of a build that succeeded.
fn instructions(path: &Path, ptx: &Ptx) -> String {
    // Cargo would watch all of a package's folder, which may hold `target`.
    let own = Some(path).filter(|path| path.is_file());
    let files = ptx.inputs.files.iter().map(PathBuf::as_path).chain(own);
    let files = files.map(|file| format!("cargo::rerun-if-changed={}\n", file.display()));
    let variables = ptx.inputs.variables.iter().map(String::as_str).chain(["WARPLOCK_CUDA"]);
    let variables = variables.map(|name| format!("cargo::rerun-if-env-changed={name}\n"));
    let warnings = ptx.warnings().lines().map(|line| format!("cargo::warning={line}\n"));
    files.chain(variables).chain(warnings).collect()
}

#[cfg(test)]
mod tests {
    use fs_err as fs;

    use super::*;

    const KERNEL: &str = r#"#![no_std]
        #![feature(abi_ptx)]
        #[unsafe(no_mangle)]
        pub extern "ptx-kernel" fn answer(out: &mut u32) { let idle = 0; *out = table::ANSWER; }
    "#;
    const TABLE: &str =
        r#"pub const ANSWER: u32 = option_env!("BONUS").is_some() as u32 + include!("base");"#;

    /// Writes `files`, builds the first, and returns the instructions with the folder left out.
    fn instructions_for(files: &[(&str, &str)]) -> String {
        let scratch = tempfile::Builder::new().prefix("my kernels").tempdir().unwrap();
        let folder = scratch.path().canonicalize().unwrap();
        for (name, text) in files {
            fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
            fs::write(folder.join(name), text).unwrap();
        }
        let path = folder.join(files[0].0);
        let source = Source::read(&path).unwrap();
        let ptx = Toolchain::new().unwrap().compile(&source, "sm_75".parse().unwrap()).unwrap();
        instructions(&path, &ptx).replace(&format!("{}/", folder.display()), "")
    }

    #[track_caller]
    fn assert_watches(instructions: &str, expected: &[&str]) {
        let files =
            instructions.lines().filter_map(|line| line.strip_prefix("cargo::rerun-if-changed="));
        let files: std::collections::BTreeSet<_> = files.collect();
        assert_eq!(Vec::from_iter(files), expected);
        assert!(instructions.contains("cargo::rerun-if-env-changed=BONUS\n"), "{instructions}");
        assert!(
            instructions.contains("cargo::warning=warning: unused variable: `idle`\n"),
            "{instructions}"
        );
    }

    #[test]
    fn a_file_is_watched_with_all_that_it_reads() {
        let kernel = format!("{KERNEL} mod table;");
        let instructions =
            instructions_for(&[("k.rs", &kernel), ("table.rs", TABLE), ("base", "42")]);
        assert_watches(&instructions, &["base", "k.rs", "table.rs"]);
    }

    #[test]
    fn a_package_is_watched_with_its_local_dependencies() {
        let package = |name| format!("[package]\nname = '{name}'\nedition = '2024'\n");
        let manifest = package("k")
            + "[dependencies]\ntable.path = 'table'\n[profile.release]\ndebug = true\n[workspace]\n";
        let files = [
            ("Cargo.toml", &*manifest),
            ("src/lib.rs", KERNEL),
            ("table/Cargo.toml", &package("table")),
            ("table/src/base", "42"),
            ("table/src/lib.rs", &format!("#![no_std] {TABLE}")),
        ];
        let expected: Vec<_> =
            ["Cargo.lock"].into_iter().chain(files.map(|(name, _)| name)).collect();
        assert_watches(&instructions_for(&files), &expected);
    }
}
