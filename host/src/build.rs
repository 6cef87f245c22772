//! `warplock build`.

use std::{path::PathBuf, process::ExitCode};

use anstream::eprint;
use anyhow::{Context, Result, bail, ensure};
use fs_err as fs;
use warplock_toolchain::{Language, Source, Target, Toolchain, files};

use crate::inputs::CompilerArgs;

/// Write the PTX or the cubin of some source
#[derive(Debug, clap::Args)]
#[command(after_help = "\
The driver assembles PTX for its target or any later GPU. A cubin runs on one generation, exactly as \
`warplock check` sees it.

Examples:
  warplock build lock.rs --target sm_75 -o lock.ptx
  warplock build kernels --target sm_90 -o kernels.cubin")]
pub(crate) struct Args {
    /// A Rust file, a cargo package, CUDA C++, PTX, or a name from `warplock list`
    input: PathBuf,
    /// A GPU, such as sm_90, or older PTX on one, such as compute_52:sm_75
    #[arg(short, long)]
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    target: Target,
    /// The file to write, which ends in .ptx or .cubin
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    compiler: CompilerArgs,
}

impl Args {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let wants_ptx = match self.output.extension().and_then(|it| it.to_str()) {
            Some("ptx") => true,
            Some("cubin") => false,
            _ => bail!("{} names neither form; end it in .ptx or .cubin", self.output.display()),
        };
        let source = self.source()?;
        let toolchain = Toolchain::new()?;
        let ptx = toolchain.compile(&source, self.target)?;
        eprint!("{}", ptx.warnings());
        ptx.ensure_orderings_kept()?;

        // A plain `sm_90` names the GPU, and takes PTX that was written for any earlier one.
        let target = if source.language() == Language::Ptx
            && self.target == Target::native(self.target.sass())
        {
            Target::new(ptx.arch()?, self.target.sass())?
        } else {
            self.target
        };
        // PTX is assembled too, so that its mistakes show here and not when a driver loads it.
        let cubin = toolchain.assemble(&ptx, target)?;
        files::replace(&self.output, if wants_ptx { ptx.text().into() } else { cubin.read()? })?;
        Ok(ExitCode::SUCCESS)
    }

    fn source(&self) -> Result<Source> {
        let inputs = self.compiler.open_all(std::slice::from_ref(&self.input))?;
        let source = inputs[0].source().with_context(|| {
            format!("{} is machine code already; name its source", self.input.display())
        })?;
        ensure!(
            !source.is_configured(),
            "`--target` chooses the architecture; leave the flags for that, and for ptxas, out"
        );
        let same =
            |path| Some(fs::canonicalize(path).ok()? == fs::canonicalize(&self.output).ok()?);
        ensure!(
            source.path().and_then(same) != Some(true),
            "{} is the input; name another file to write",
            self.output.display()
        );
        Ok(source.clone())
    }
}
