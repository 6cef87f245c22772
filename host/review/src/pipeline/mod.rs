//! Takes one input to its review: source → PTX → cubin → listing → analysis, entering where the input does.

mod account;
mod binary;
mod ration;
mod source;

use std::{
    collections::BTreeSet,
    io::Write,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use indicatif::ProgressBar;
use itertools::Itertools;
use rayon::prelude::*;
use warplock_sass::{
    Analysis, Attributes, KernelEntry, Listing, Options, ParseError, PtxModule, demangle,
};
use warplock_toolchain::{Arch, Cubin, Error as ToolchainError, Language, Ptx, Source, Target};

use crate::{
    Error, Input, KernelReview, Result, Review, Reviewer,
    input::{Kind, read_listing},
    review::{Module, is_called},
};

/// The assembler of machine code that came ready-made.
const AS_BUILT: &str = "the input's own build";

pub(crate) struct Pipeline<'a> {
    reviewer: &'a Reviewer,
    input: &'a Input,
    file: PathBuf,
    targets: Vec<Target>,
    progress: &'a ProgressBar,
    notes: Mutex<Notes>,
}

/// What is learnt on the way, beside the verdicts.
#[derive(Default)]
struct Notes {
    other_kernels: BTreeSet<String>,
    other_targets: BTreeSet<Target>,
    /// The symbols of the kernels that were asked for, whatever targets they have code for.
    symbols: BTreeSet<String>,
    unsupported: Vec<(Target, String)>,
    warnings: BTreeSet<String>,
}

/// Where a listing came from.
enum Origin<'a> {
    /// Assembled here, from `module`.
    Assembled { target: Target, assembler: Arc<str>, module: Arc<Module> },
    /// The input holds machine code, and perhaps the PTX for some of it.
    Given { modules: &'a [Arc<Module>] },
}

impl<'a> Pipeline<'a> {
    pub(crate) fn new(reviewer: &'a Reviewer, input: &'a Input, progress: &'a ProgressBar) -> Self {
        let targets = reviewer.chosen_targets();
        Self { reviewer, input, file: input.file(), targets, progress, notes: Mutex::default() }
    }

    /// The review, and the names of the kernels that were not asked for.
    pub(crate) fn run(self) -> Result<(Review, BTreeSet<String>)> {
        let given = Origin::Given { modules: &[] };
        let mut kernels = match &self.input.0 {
            Kind::Source(source) => self.source(source)?,
            Kind::Binary(path) => self.binary(
                &self.reviewer.toolchain.extract(path).map_err(|error| self.damaged(error))?,
            )?,
            Kind::Cubin(path) => self.analyse_cubin(&Cubin::at(path), &given, Threads::All)?,
            Kind::Listing(path) => {
                let listing = read_listing(path)?;
                self.parse(&listing)?.verify().map_err(|reason| self.unreadable(reason))?;
                self.analyse(&listing, &Attributes::of_listing(&listing), &given, Threads::All)?
            }
        };
        kernels.sort_by(|a, b| (&a.name, &a.symbol, a.target).cmp(&(&b.name, &b.symbol, b.target)));

        let tools = self.tools()?;
        let mut notes = self.notes.into_inner().unwrap_or_else(PoisonError::into_inner);
        if kernels.is_empty() && (notes.other_kernels.is_empty() || !notes.symbols.is_empty()) {
            let found = notes.other_targets.iter().map(Target::to_string).collect_vec();
            return Err(if found.is_empty() {
                Error::NoKernels(self.file)
            } else {
                Error::NoSuchTarget { file: self.file, found }
            });
        }
        notes.unsupported.sort();
        let asked = &self.reviewer.targets;
        let lacks_a_target = !kernels.is_empty()
            && asked.iter().any(|&target| !account::has_verdict(&kernels, target));
        let left_out = account::left_out(asked, &notes, &kernels);
        let review = Review {
            file: self.file,
            source: self.input.source().cloned(),
            kernels,
            unsupported: notes.unsupported,
            left_out,
            lacks_a_target,
            warnings: notes.warnings.into_iter().collect(),
            tools,
        };
        Ok((review, notes.other_kernels))
    }

    fn tools(&self) -> Result<String> {
        let toolchain = &self.reviewer.toolchain;
        let language = self.input.source().map(Source::language);
        let is_rust = matches!(language, Some(Language::Rust | Language::Cargo));
        Ok(match &self.input.0 {
            Kind::Listing(_) => "a saved listing".to_owned(),
            _ => {
                // Code from a bundle is reviewed where there is no compiler.
                let rustc = is_rust.then(|| toolchain.rustc().ok()).flatten();
                let [ptxas, nvdisasm, _] = toolchain.cuda_tools()?;
                rustc.into_iter().chain(language.map(|_| ptxas)).chain([nvdisasm]).join(", ")
            }
        })
    }

    fn note(&self, write: impl FnOnce(&mut Notes)) {
        write(&mut self.notes.lock().unwrap_or_else(PoisonError::into_inner));
    }

    fn module(&self, ptx: &Ptx) -> Arc<Module> {
        Arc::new(Module {
            summary: PtxModule::parse(ptx.text()),
            ptx: self.reviewer.keeps_clean_code.then(|| ptx.clone()),
            source_folder: ptx.source_folder().to_owned(),
        })
    }

    /// Assembles `ptx` for `target` and analyses it. PTX that is too new for the tools is no error, but unknown.
    fn assemble(
        &self,
        ptx: &Ptx,
        module: &Arc<Module>,
        target: Target,
    ) -> Result<Vec<KernelReview>> {
        let toolchain = &self.reviewer.toolchain;
        let analyse = |cubin: &Cubin, assembler: String| {
            let origin = Origin::Assembled {
                target,
                assembler: assembler.into(),
                module: Arc::clone(module),
            };
            self.analyse_cubin(cubin, &origin, Threads::This)
        };
        match &self.reviewer.driver {
            Some(driver) if driver.gpu().number() == target.sass().number() => {
                let mut file = tempfile::NamedTempFile::new()?;
                file.write_all(&driver.assemble(ptx.text()).map_err(Error::Jit)?)?;
                analyse(&Cubin::at(file.path()), driver.name())
            }
            _ => match toolchain.assemble(ptx, target) {
                Err(error @ ToolchainError::TooNew(_)) => {
                    Ok(self.unknown_module(module, Some(target), &error))
                }
                cubin => {
                    let (cubin, [pinned, ..]) = (cubin?, toolchain.cuda_tools()?);
                    analyse(&cubin, cubin.assembler().unwrap_or(&pinned).to_string())
                }
            },
        }
    }

    fn analyse_cubin(
        &self,
        cubin: &Cubin,
        origin: &Origin<'_>,
        threads: Threads,
    ) -> Result<Vec<KernelReview>> {
        let listing =
            self.reviewer.toolchain.disassemble(cubin).map_err(|error| self.damaged(error))?;
        let bytes: Arc<[u8]> = cubin.read()?.into();
        let mut kernels = self.analyse(&listing, &Attributes::of_cubin(&bytes), origin, threads)?;
        if self.reviewer.keeps_clean_code {
            kernels.iter_mut().for_each(|kernel| kernel.cubin = Some(Arc::clone(&bytes)));
        }
        Ok(kernels)
    }

    /// Blames the input for what a tool that read it complains of.
    fn damaged(&self, error: ToolchainError) -> Error {
        match error {
            ToolchainError::Tool { message, .. } => {
                let reason =
                    message.lines().next().unwrap_or_default().split_whitespace().join(" ");
                Error::Damaged { file: self.file.clone(), reason }
            }
            ToolchainError::DamagedBinary { reason, .. } => {
                Error::Damaged { file: self.file.clone(), reason }
            }
            error => error.into(),
        }
    }

    fn parse<'t>(&self, listing: &'t str) -> Result<Listing<'t>> {
        Listing::parse(listing).map_err(|reason| self.unreadable(reason))
    }

    fn unreadable(&self, reason: ParseError) -> Error {
        Error::Listing { file: self.file.clone(), reason }
    }

    fn analyse(
        &self,
        listing: &str,
        attributes: &Attributes,
        origin: &Origin<'_>,
        threads: Threads,
    ) -> Result<Vec<KernelReview>> {
        let listing = self.parse(listing)?;
        let entries = listing.kernels().collect_vec();
        let review = |entry| self.kernel(entry, attributes, origin);
        Ok(match threads {
            Threads::All => entries.par_iter().filter_map(review).collect(),
            Threads::This => entries.iter().filter_map(review).collect(),
        })
    }

    fn kernel(
        &self,
        entry: &KernelEntry<'_>,
        attributes: &Attributes,
        origin: &Origin<'_>,
    ) -> Option<KernelReview> {
        let (target, assembler, module) = match origin {
            Origin::Assembled { target, assembler, module } => {
                (Some(*target), Arc::clone(assembler), Some(module))
            }
            Origin::Given { modules } => {
                let ptx_target = entry.ptx_target().unwrap_or(entry.architecture());
                let target = arch(ptx_target).zip(arch(entry.architecture()));
                let target = target.and_then(|(ptx, sass)| Target::new(ptx, sass).ok());
                if let Some(target) = target.filter(|&target| !self.wants_cubin(target)) {
                    self.note(|notes| _ = notes.other_targets.insert(target));
                    self.wanted_name(entry.symbol());
                    return None;
                }
                let is_its_source = |module: &&Arc<Module>| {
                    module.summary.target() == Some(ptx_target)
                        && module.summary.kernels().contains(&entry.symbol())
                };
                (target, AS_BUILT.into(), modules.iter().find(is_its_source))
            }
        };
        let name = self.wanted_name(entry.symbol())?;

        let mut options = Options::default();
        options.block = self.reviewer.block;
        options.launch = Some(&self.reviewer.launch);
        options.attributes = Some(attributes);
        options.ptx = module.map(|module| &module.summary);
        options.ptx_target = target.map(|target| target.ptx().number());
        let kernel = entry.read();
        let analysis = kernel.analyse(&options);
        let is_pointed_at = !analysis.findings().is_empty() || analysis.unknown_place().is_some();
        let code = (self.reviewer.keeps_clean_code || is_pointed_at).then_some(kernel);
        Some(KernelReview {
            symbol: entry.symbol().to_owned(),
            name,
            target,
            assembler,
            analysis,
            code,
            cubin: None,
            module: module.cloned(),
        })
    }

    /// Whether a GPU that was asked for would load machine code built for `built`.
    fn wants_cubin(&self, built: Target) -> bool {
        let loads = |wanted: &Target| {
            wanted.sass().loads(built.sass()) && accepts_ptx(*wanted, built.ptx())
        };
        self.targets.is_empty() || self.targets.iter().any(loads)
    }

    /// Notes that the input has a kernel, and returns its demangled name unless another was asked for.
    fn wanted_name(&self, symbol: &str) -> Option<String> {
        let name = demangle(symbol);
        if self.reviewer.kernel.as_ref().is_none_or(|wanted| is_called(symbol, &name, wanted)) {
            self.note(|notes| _ = notes.symbols.insert(symbol.to_owned()));
            return Some(name);
        }
        self.note(|notes| _ = notes.other_kernels.insert(name));
        None
    }

    fn unknown_module(
        &self,
        module: &Module,
        target: Option<Target>,
        reason: &dyn ToString,
    ) -> Vec<KernelReview> {
        self.unknown_kernels(module.summary.kernels(), target, reason)
    }

    fn unknown_kernels<'s>(
        &self,
        symbols: impl Iterator<Item = &'s str>,
        target: Option<Target>,
        reason: &dyn ToString,
    ) -> Vec<KernelReview> {
        let unknown =
            |symbol| Some(unknown(symbol, self.wanted_name(symbol)?, target, reason.to_string()));
        symbols.filter_map(unknown).collect()
    }
}

/// Who analyses the kernels of a listing. Where listings are read side by side, each keeps to its thread: a
/// thread that waits for others takes on more listings, and would hold them all in memory.
#[derive(Clone, Copy)]
enum Threads {
    This,
    All,
}

fn arch(number: u32) -> Option<Arch> {
    format!("sm_{number}").parse().ok()
}

/// A plain `sm_90` names a GPU and takes whatever PTX there is. `compute_52:sm_90` insists.
fn accepts_ptx(wanted: Target, ptx: Arch) -> bool {
    wanted.ptx() == wanted.sass() || wanted.ptx() == ptx
}

fn unknown(symbol: &str, name: String, target: Option<Target>, reason: String) -> KernelReview {
    let analysis = Analysis::unknown(reason);
    KernelReview {
        symbol: symbol.to_owned(),
        name,
        target,
        assembler: "none".into(),
        analysis,
        code: None,
        cubin: None,
        module: None,
    }
}
