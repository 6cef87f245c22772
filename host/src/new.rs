//! `warplock new`.

use std::{
    io::{ErrorKind, Write},
    path::PathBuf,
    process::ExitCode,
};

use anstream::println;
use anyhow::{Context, Result, bail};

const TEMPLATE: &str = include_str!("../templates/experiment.rs");

/// Write a one-file experiment to start from. It never overwrites a file
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  warplock new my-lock     writes my-lock.rs, with the kernel `my_lock`")]
pub(crate) struct Args {
    /// The file to write, with or without `.rs`
    name: PathBuf,
}

impl Args {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let has_extension = self.name.extension().is_some_and(|extension| extension == "rs");
        let file = if has_extension { self.name } else { self.name.with_added_extension("rs") };
        let stem = file
            .file_stem()
            .and_then(|stem| stem.to_str())
            .filter(|stem| !stem.contains(char::is_control));
        let stem = stem.context("that is no name for a file; give one such as `my-lock`")?;

        let quoted = shell_words::quote(&format!("{stem}.rs")).into_owned();
        let kernel = kernel_name(stem);
        let text = TEMPLATE
            .replace("--kernel experiment", &format!("--kernel {kernel}"))
            .replace("fn experiment", &format!("fn {kernel}"))
            .replace("experiment.rs", &quoted);
        match fs_err::File::create_new(&file) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!("{} exists, and was left as it is; choose another name", file.display())
            }
            created => created?.write_all(text.as_bytes())?,
        }
        let file = file.to_string_lossy();
        println!(
            "Wrote {file}. See its machine code with:\n  warplock sass {}",
            shell_words::quote(&file)
        );
        Ok(ExitCode::SUCCESS)
    }
}

/// A name that both Rust and PTX take for a function.
fn kernel_name(stem: &str) -> String {
    let name = stem.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let is_usable = name.starts_with(|c: char| c.is_ascii_lowercase())
        && !KEYWORDS.split(' ').any(|word| word == name);
    if is_usable { name } else { format!("kernel_{name}") }
}

const KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else enum extern false \
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self static struct \
    super trait true try type typeof unsafe unsized use virtual where while yield";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_file_name_gives_a_usable_kernel_name() {
        assert_eq!(
            ["My-Lock", "2nd try", "yield", "é"].map(kernel_name),
            ["my_lock", "kernel_2nd_try", "kernel_yield", "kernel__"]
        );
    }
}
