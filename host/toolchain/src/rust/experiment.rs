//! Compiles one Rust file.

use std::path::Path;

use fs_err as fs;

use super::{
    ALLOW_LABELS, EDITION, Inputs, KEEP_WARPS_WHOLE, MODULE_FLAGS, Rust, diagnostics, ir, library,
    lines,
};
use crate::{Arch, Error, Ptx, Rejection, Result, Source, cache, files, process};

/// A slice parameter is a pointer and a length, which is how a launch passes a buffer.
const ALLOW_SLICES: &str = "-Aimproper_ctypes_definitions";

/// What rustc made of a source. A refusal is kept too: a kernel that a target cannot express gets one on every run.
type Outcome = std::result::Result<Ptx, Rejection>;

impl Rust {
    pub(crate) fn compile_file(&self, source: &Source, arch: Arch) -> Result<Ptx> {
        ensure_features_exist(source)?;
        let key = cache::key([
            &source.key(),
            &arch.to_string(),
            library::KEY.as_str(),
            KEEP_WARPS_WHOLE,
            ALLOW_LABELS,
            &MODULE_FLAGS.concat(),
            ALLOW_SLICES,
            self.compiler()?.identity(),
        ]);
        let name = format!("{key}.ptx.json");
        if let Some(stored) = self.cache.existing_file("code", &name) {
            let stored = fs::read(stored)?;
            return Ok(serde_json::from_slice::<Outcome>(&stored).map_err(std::io::Error::from)??);
        }

        let scratch = files::scratch_folder()?;
        let outcome = match self.run_rustc(source, arch, scratch.path()) {
            Err(Error::Rejected(rejection)) => Err(rejection),
            compiled => Ok(compiled?),
        };
        // What a file on disk was refused for may be a module that has yet to be written.
        if (outcome.is_ok() || source.path().is_none())
            && depends_on_its_text_alone(source, scratch.path())
            && let Ok(json) = serde_json::to_vec(&outcome)
        {
            self.cache.file("code", &name, |file| Ok(fs::write(file, json)?))?;
        }
        Ok(outcome?)
    }

    fn run_rustc(&self, source: &Source, arch: Arch, scratch: &Path) -> Result<Ptx> {
        let shell = source.stage(scratch)?;
        let file = process::operand(&source.file());
        let folder = file.parent().unwrap_or(Path::new(""));
        let has_edition = source.flags.iter().any(|flag| flag.starts_with("--edition"));
        let rustc = (self.compiler()?.rustc(&shell))
            .args((!has_edition).then_some(EDITION))
            .args(self.library_flags(arch, &source.features)?)
            .args(MODULE_FLAGS)
            .arg(ALLOW_SLICES)
            .arg(lines::mark_as_users(folder))
            // LTO runs only on the way to a linked artifact, though the archive itself is of no use.
            .args([
                "--crate-name=experiment",
                "--crate-type=staticlib",
                "-Clto=fat",
                "--emit=asm,llvm-ir,link,dep-info",
            ])
            .args(["--out-dir".as_ref(), scratch])
            .args(&source.flags)
            .arg(&file);
        let finished = process::run(rustc)?;
        let lost_ordering = ir::inspect(scratch, &finished.stderr, source, folder)?;
        let warnings = diagnostics::of_rustc(finished)? + &unexported_kernels(source);
        let assembly = fs::read_to_string(scratch.join("experiment.s"))?;
        let inputs = Inputs::read(&scratch.join("experiment.d"))?;
        Ok(Ptx {
            inputs,
            lost_ordering,
            ..super::module(&assembly, source, folder.to_owned(), warnings)
        })
    }
}

/// A feature is switched on in the file too, which may test it itself or in another that it reads.
fn ensure_features_exist(source: &Source) -> Result<()> {
    let text = source.text();
    let is_module = |line: &str| line.contains("mod ") && line.trim_end().ends_with(';');
    let reads_others = text.contains("include!") || text.lines().any(is_module);
    let exists = |feature: &&String| {
        library::FEATURES.contains(&feature.as_str()) || text.contains(&format!("{feature:?}"))
    };
    match source.features.iter().find(|feature| !reads_others && !exists(feature)) {
        Some(feature) => {
            Err(Error::UnknownFeature { feature: feature.clone(), file: source.file() })
        }
        None => Ok(()),
    }
}

/// A warning for each kernel that nothing exports. LTO drops it, and rustc says nothing.
fn unexported_kernels(source: &Source) -> String {
    let mut is_exported = false;
    let code =
        (1..).zip(source.text().lines()).filter(|(_, line)| !line.trim_start().starts_with("//"));
    let warnings = code.filter_map(|(number, line)| {
        is_exported |= line.contains("no_mangle") || line.contains("export_name");
        (line.contains(r#"extern "ptx-kernel" fn"#) && !std::mem::take(&mut is_exported)).then(|| {
            let place = format!("{}:{number}", source.file().display());
            format!("warning: this kernel is left out, and is not checked; add `#[unsafe(no_mangle)]`\n --> {place}\n")
        })
    });
    warnings.collect()
}

/// Whether rustc read no other file and no variable, and the file was not saved again meanwhile.
fn depends_on_its_text_alone(source: &Source, scratch: &Path) -> bool {
    let is_alone = |inputs: Inputs| inputs.files.len() == 1 && inputs.variables.is_empty();
    let is_unchanged = |path| Source::read(path).is_ok_and(|now| now.text() == source.text());
    Inputs::read(&scratch.join("experiment.d")).is_ok_and(is_alone)
        && !source.flags.iter().any(|flag| flag.starts_with("--extern"))
        && source.path().is_none_or(is_unchanged)
}
