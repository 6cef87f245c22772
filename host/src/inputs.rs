//! What `check`, `sass` and `build` have in common: the inputs, and the flags that say how to build them.

use std::path::{Path, PathBuf};

use anstream::{eprint, eprintln};
use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;
use warplock_review::{Contents, Error, Form, Input, Review, Reviewer, printable};
use warplock_sass::{BlockShape, Launch};
use warplock_toolchain::{Language, Source, Target, Toolchain};

use crate::{
    built_in,
    omissions::Omissions,
    run::{ARGUMENT_HELP, Typed, sides},
};

pub(crate) const INPUT_HELP: &str = "\
An input is told by its content: a Rust file, a cargo package, CUDA C++, PTX, a cubin, a fatbin, an object, \
a library, an executable, a GPU core dump, a recording, a file of launches, or saved output of nvdisasm or cuobjdump. Folders, wheels and archives are searched \
for built code, and `-` is the standard input. A name from `warplock list` works too.";

#[derive(Debug, Default, clap::Args)]
pub(crate) struct BuildArgs {
    /// A GPU, such as sm_90, or older PTX on one, such as compute_52:sm_75
    #[arg(short, long = "target", value_name = "TARGET")]
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    pub(crate) targets: Vec<Target>,
    /// Only these kernels, by a name, a symbol or a pattern with `*`. It may be repeated
    #[arg(short, long = "kernel", value_name = "KERNEL")]
    pub(crate) kernels: Vec<String>,
    /// The only functions that function pointers lead to: a name or a pattern
    #[arg(long, value_name = "NAME")]
    callee: Option<String>,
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
    /// Read each file that is named as this, whatever it looks like
    #[arg(long = "as", value_name = "KIND")]
    pub(crate) kind: Option<Kind>,
    /// Cargo features of a package, or of warplock-device for a Rust file
    #[arg(short = 'F', long, value_delimiter = ',')]
    pub(crate) features: Vec<String>,
    /// Flags for nvcc or rustc
    #[arg(last = true)]
    pub(crate) flags: Vec<String>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Kind {
    Rust,
    #[value(alias = "cu")]
    Cuda,
    Ptx,
    #[value(alias = "sass")]
    Listing,
    #[value(aliases = ["cubin", "fatbin"])]
    Binary,
}

impl From<Kind> for Form {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Rust => Self::Source(Language::Rust),
            Kind::Cuda => Self::Source(Language::Cuda),
            Kind::Ptx => Self::Source(Language::Ptx),
            Kind::Listing => Self::Printout,
            Kind::Binary => Self::Binary,
        }
    }
}

impl CompilerArgs {
    /// What a path holds, or else the built-in kernels of that name.
    fn open(&self, path: &Path, omissions: &mut Omissions) -> Vec<Input> {
        let built_in = path.to_str().and_then(built_in::named);
        let name = printable(path.display());
        if !path.exists() && path != "-" {
            if built_in.is_none() {
                let absent =
                    anyhow!("there is no file {name}, and `warplock list` has no such name");
                omissions.fail(Some(path), &absent);
            }
            return built_in.into_iter().map(Input::from).collect();
        }
        let Contents { inputs, errors, duplicates, sources, unsearched } =
            Contents::of(path, self.kind.map(Form::from));
        if let (Some(source), [Error::NothingBuilt { .. }]) = (built_in, &errors[..]) {
            eprintln!(
                "note: {name} holds no GPU code that is built, so this is the built-in kernel of that name"
            );
            return vec![source.into()];
        }
        if duplicates > 0 {
            eprintln!(
                "note: {name} has the same GPU code in several files, so {duplicates} are left out"
            );
        }
        omissions.skip(sources, "source is not compiled unless it is named");
        omissions.skip(
            unsearched,
            "a large file of an unknown format is searched only with `--as binary`",
        );
        errors.into_iter().for_each(|error| omissions.fail(Some(path), &error.into()));
        inputs
    }

    /// Opens `paths`, which are one input each.
    pub(crate) fn open_all(&self, paths: &[PathBuf]) -> Result<Vec<Input>> {
        let mut omissions = Omissions::default();
        let inputs = self.open_each(paths, &mut omissions)?;
        omissions.failures().next().map_or(Ok(()), |reason| Err(anyhow!("{reason}")))?;
        ensure!(
            inputs.len() == paths.len(),
            "there are {} files with GPU code in {}; name one, which `warplock list` on it will show",
            inputs.len(),
            paths.iter().map(|path| path.display()).format(" and ")
        );
        Ok(inputs)
    }

    /// The inputs in `paths` that can be opened. The flags go to nvcc if one of them is CUDA C++, and else to rustc.
    pub(crate) fn open_each(
        &self,
        paths: &[PathBuf],
        omissions: &mut Omissions,
    ) -> Result<Vec<Input>> {
        let inputs = paths.iter().flat_map(|path| self.open(path, omissions)).collect_vec();
        let languages: Vec<_> =
            inputs.iter().filter_map(Input::source).map(Source::language).collect();
        let takers: &[_] = if languages.contains(&Language::Cuda) {
            &[Language::Cuda]
        } else {
            &[Language::Rust, Language::Cargo]
        };
        ensure!(
            self.flags.is_empty()
                || omissions.failures().next().is_some()
                || languages.iter().any(|language| takers.contains(language)),
            "what follows `--` is for a compiler, and no input is CUDA C++ or Rust; leave it out"
        );
        let add_flags = |source: Source| {
            let source = self.features.iter().fold(source, Source::with_feature);
            if takers.contains(&source.language()) {
                source.with_flags(&self.flags)
            } else {
                source
            }
        };
        Ok(inputs.into_iter().map(|input| input.map_source(add_flags)).collect())
    }
}

impl BuildArgs {
    pub(crate) fn reviewer(&self, toolchain: Toolchain) -> Reviewer {
        let mut launch = Launch { grid: self.grid, cluster: self.cluster, ..Launch::default() };
        self.arguments.iter().for_each(|typed| typed.argument.add_to(&mut launch));
        (self.kernels.iter().cloned().fold(Reviewer::new(toolchain), Reviewer::kernel))
            .launch(launch)
            .targets(self.targets.clone())
            .callee(self.callee.clone())
            .block(self.block)
            .show_progress()
    }
}

pub(crate) fn cluster(text: &str) -> Result<[u32; 3]> {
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
    review.compiler_warnings().iter().for_each(|warnings| eprint!("{}", printable(warnings)));
}
