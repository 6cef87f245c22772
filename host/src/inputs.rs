//! What `check`, `sass` and `build` have in common: the inputs, and the flags that say how to build them.

use std::path::{Path, PathBuf};

use anstream::{eprint, eprintln};
use anyhow::{Result, ensure};
use itertools::Itertools;
use warplock_review::{Input, Review, Reviewer};
use warplock_sass::{BlockShape, Launch};
use warplock_toolchain::{Language, Source, Target, Toolchain};

use crate::{
    built_in,
    run::{ARGUMENT_HELP, Typed, sides},
};

pub(crate) const INPUT_HELP: &str = "\
An input is told by its content: a Rust file, a cargo package, CUDA C++, PTX, a cubin, a fatbin, an object, \
a library, an executable, or a saved nvdisasm or cuobjdump listing. A name from `warplock list` works too.";

#[derive(Debug, Default, clap::Args)]
pub(crate) struct BuildArgs {
    /// A GPU, such as sm_90, or older PTX on one, such as compute_52:sm_75
    #[arg(short, long = "target", value_name = "TARGET")]
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    pub(crate) targets: Vec<Target>,
    /// Only this kernel, by its name or its symbol
    #[arg(short, long)]
    pub(crate) kernel: Option<String>,
    /// Threads in a block [default: the kernel's launch bounds, or else a guess]
    #[arg(long, value_name = "X,Y,Z")]
    pub(crate) block: Option<BlockShape>,
    /// Blocks in the grid [default: any]
    #[arg(long, value_name = "X,Y,Z", value_parser = sides)]
    pub(crate) grid: Option<[u32; 3]>,
    /// Blocks in a cluster [default: the kernel's own, or else a guess]
    #[arg(long, value_name = "X,Y,Z", value_parser = cluster)]
    pub(crate) cluster: Option<[u32; 3]>,
    #[arg(long = "arg", value_name = "ARG", help = ARGUMENT_HELP)]
    pub(crate) arguments: Vec<Typed>,
    #[command(flatten)]
    pub(crate) compiler: CompilerArgs,
}

#[derive(Debug, Default, clap::Args)]
pub(crate) struct CompilerArgs {
    /// Cargo features of a package, or of warplock-device for a Rust file
    #[arg(short = 'F', long, value_delimiter = ',')]
    pub(crate) features: Vec<String>,
    /// Flags for nvcc or rustc
    #[arg(last = true)]
    pub(crate) flags: Vec<String>,
}

impl CompilerArgs {
    /// A file, or else the built-in kernels of that name.
    fn open(&self, path: &Path) -> Result<Input> {
        let input = match path
            .to_str()
            .filter(|_| !path.is_file() && !path.join("Cargo.toml").exists())
            .and_then(built_in::named)
        {
            Some(source) => {
                if path.exists() {
                    eprintln!(
                        "note: {} is a folder with no Cargo.toml, so this is the built-in kernel of that name",
                        path.display()
                    );
                }
                Input::from(source)
            }
            None => {
                ensure!(
                    path.exists(),
                    "there is no file {}, and `warplock list` has no such name",
                    path.display()
                );
                Input::open(path)?
            }
        };
        Ok(input.map_source(|source| self.features.iter().fold(source, Source::with_feature)))
    }

    /// Opens `paths`, and gives the flags to nvcc if one of them is CUDA C++, and else to rustc.
    pub(crate) fn open_all(&self, paths: &[PathBuf]) -> Result<Vec<Input>> {
        let (inputs, errors) = self.open_each(paths)?;
        errors.into_iter().next().map_or(Ok(inputs), Err)
    }

    /// The same, with the errors of those that cannot be opened.
    pub(crate) fn open_each(&self, paths: &[PathBuf]) -> Result<(Vec<Input>, Vec<anyhow::Error>)> {
        let (inputs, errors): (Vec<_>, Vec<_>) =
            paths.iter().map(|path| self.open(path)).partition_result();
        let languages: Vec<_> =
            inputs.iter().filter_map(Input::source).map(Source::language).collect();
        let takers: &[_] = if languages.contains(&Language::Cuda) {
            &[Language::Cuda]
        } else {
            &[Language::Rust, Language::Cargo]
        };
        ensure!(
            self.flags.is_empty()
                || !errors.is_empty()
                || languages.iter().any(|language| takers.contains(language)),
            "what follows `--` is for a compiler, and no input is CUDA C++ or Rust; leave it out"
        );
        let add_flags = |source: Source| {
            if takers.contains(&source.language()) {
                source.with_flags(&self.flags)
            } else {
                source
            }
        };
        Ok((inputs.into_iter().map(|input| input.map_source(add_flags)).collect(), errors))
    }
}

impl BuildArgs {
    pub(crate) fn reviewer(&self, toolchain: Toolchain) -> Reviewer {
        let mut launch = Launch::default();
        (launch.grid, launch.cluster) = (self.grid, self.cluster);
        launch.arguments = self.arguments.iter().map(|typed| (&typed.argument).into()).collect();
        Reviewer::new(toolchain)
            .launch(launch)
            .targets(self.targets.clone())
            .kernel(self.kernel.clone())
            .block(self.block)
            .show_progress()
    }
}

fn cluster(text: &str) -> Result<[u32; 3]> {
    const MOST_BLOCKS: u32 = 16;
    let sides = sides(text)?;
    let blocks = sides.into_iter().fold(1, u32::saturating_mul);
    ensure!(blocks <= MOST_BLOCKS, "a cluster has at most {MOST_BLOCKS} blocks");
    Ok(sides)
}

/// The pinned tools, less those that the user has chosen others for.
pub(crate) fn toolchain(rust: Option<&String>, cuda: Option<&PathBuf>) -> Result<Toolchain> {
    let toolchain = rust.into_iter().fold(Toolchain::new()?, Toolchain::with_rust);
    Ok(cuda.into_iter().fold(toolchain, Toolchain::with_cuda))
}

pub(crate) fn show_compiler_warnings(review: &Review) {
    review.compiler_warnings().iter().for_each(|warnings| eprint!("{warnings}"));
}
