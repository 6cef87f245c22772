//! Takes one input to its review: source → PTX → cubin → listing → analysis, entering where the input does.

mod account;
mod binary;
mod core_dump;
mod cubin;
mod digests;
mod printout;
mod ration;
mod recording;
mod sieve;
mod source;
mod table;
mod verdict_cache;

pub(crate) use cubin::side_by_side;
pub(crate) use verdict_cache::build_id;

use std::{
    collections::BTreeSet,
    io::Write,
    sync::{Arc, Mutex, PoisonError},
};

use indicatif::ProgressBar;
use itertools::Itertools;
use rayon::prelude::*;
use warplock_formats::cubin::Index;
use warplock_sass::{
    Analysis, Attributes, Kernel, KernelEntry, Listing, Options, ParseError, PtxModule, demangle,
    is_called,
};
use warplock_toolchain::{Arch, Cubin, Error as ToolchainError, Language, Ptx, Source, Target};

use self::verdict_cache::VerdictCache;
use crate::{
    Error, Input, KernelReview, Result, Review, Reviewer, input::Kind, review::Module,
    reviewer::Keep,
};

/// The assembler of machine code that came ready-made.
const AS_BUILT: &str = "the input's own build";

pub(crate) struct Pipeline<'a> {
    reviewer: &'a Reviewer,
    input: &'a Input,
    goal: Goal,
    /// Whether it may wait for the thread pool.
    threads: Threads,
    targets: Vec<Target>,
    progress: &'a ProgressBar,
    notes: Mutex<Notes>,
}

/// How far the kernels that were asked for are taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    Names,
    Verdicts,
}

/// What a pipeline ends with.
pub(crate) struct Outcome {
    pub(crate) review: Review,
    /// Those of the kernels that were asked for.
    pub(crate) symbols: BTreeSet<String>,
    /// The names of the rest.
    pub(crate) other_kernels: BTreeSet<String>,
    /// Those that it has code for, where that is for none of the targets asked for.
    pub(crate) other_targets: Vec<String>,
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
    /// The symbols of the kernels that a recording has launches for, whether or not they were asked for.
    launched: BTreeSet<String>,
    /// The symbols of the kernels that cannot take the arguments given, each with the reason.
    misfits: BTreeSet<(String, String)>,
}

/// Where a listing came from.
enum Origin<'a> {
    /// Assembled here, from `module`.
    Assembled { target: Target, assembler: Arc<str>, module: Arc<Module> },
    /// The input holds machine code, and perhaps the PTX for some of it.
    Given { modules: &'a [Arc<Module>] },
}

impl Origin<'_> {
    fn modules(&self) -> &[Arc<Module>] {
        match self {
            Self::Assembled { module, .. } => std::slice::from_ref(module),
            Self::Given { modules } => modules,
        }
    }

    /// What a cubin says of its kernels, and the PTX that it was made from of their variables.
    fn attributes_of(&self, cubin: &[u8]) -> Attributes {
        let mut attributes = Attributes::of_cubin(cubin);
        let index = Index::read(cubin).ok().filter(|index| index.is_linked);
        let is_its_source = |module: &&Arc<Module>| {
            index.as_ref().is_some_and(|index| {
                matches!(self, Self::Assembled { .. })
                    || module.summary.target() == index.ptx_target.or(Some(index.architecture))
            })
        };
        let sources = self.modules().iter().filter(is_its_source);
        sources.for_each(|module| attributes.name_shared_variables(&module.summary));
        attributes
    }
}

impl<'a> Pipeline<'a> {
    pub(crate) fn new(
        reviewer: &'a Reviewer,
        input: &'a Input,
        goal: Goal,
        threads: Threads,
        progress: &'a ProgressBar,
    ) -> Self {
        let targets = reviewer.chosen_targets();
        Self { reviewer, input, goal, threads, targets, progress, notes: Mutex::default() }
    }

    pub(crate) fn run(self) -> Result<Outcome> {
        self.refuse_second_launch()?;
        let mut kernels = match &self.input.kind {
            Kind::Source(source) => self.source(source)?,
            Kind::Binary { path, repeats } => self.binary(&self.extract(path, repeats)?)?,
            Kind::Cubin(path) => self.lone_cubin(&Cubin::at(path))?,
            Kind::Printout(path) => self.printout(path)?,
            Kind::CoreDump(_) => self.core_dump()?,
            Kind::Unread { what, reason } => vec![unread(what, reason)],
        };
        kernels.sort_by(|a, b| (a.subject(), a.target).cmp(&(b.subject(), b.target)));
        kernels
            .iter_mut()
            .for_each(|it| it.generated_source.clone_from(&self.input.generated_source));

        let (tools, file) = (self.tools()?, self.input.file.clone());
        let mut notes =
            std::mem::take(&mut *self.notes.lock().unwrap_or_else(PoisonError::into_inner));
        self.account_for_launches(&notes)?;
        if let Some((symbol, reason)) = notes.misfits.pop_first() {
            return Err(Error::Misfit { kernel: demangle(&symbol), reason });
        }
        let mut other_targets = Vec::new();
        if kernels.is_empty() && notes.symbols.is_empty() && notes.other_kernels.is_empty() {
            return Err(Error::NoKernels(file));
        }
        if kernels.is_empty() && !notes.symbols.is_empty() && self.goal == Goal::Verdicts {
            other_targets.extend(notes.other_targets.iter().map(Target::to_string));
            // A folder or a wheel may have a file for each GPU.
            if !self.input.is_found {
                return Err(Error::NoSuchTarget { file, found: other_targets });
            }
        }
        notes.unsupported.sort();
        let asked = &self.reviewer.targets;
        let lacks_a_target = !kernels.is_empty()
            && asked.iter().any(|&target| !account::has_verdict(&kernels, target));
        let left_out = account::left_out(asked, &notes, &kernels);
        let mut review = Review {
            file,
            variant: self.input.variant.clone(),
            source: self.input.source().cloned(),
            kernels,
            unsupported: notes.unsupported,
            left_out,
            lacks_a_target,
            warnings: notes.warnings.into_iter().collect(),
            tools,
        };
        review.name_parameters();
        review.identify();
        Ok(Outcome {
            review,
            symbols: notes.symbols,
            other_kernels: notes.other_kernels,
            other_targets,
        })
    }

    fn tools(&self) -> Result<String> {
        let toolchain = &self.reviewer.toolchain;
        let language = self.input.source().map(Source::language);
        let is_rust = matches!(language, Some(Language::Rust | Language::Cargo));
        Ok(match &self.input.kind {
            Kind::Printout(_) => "a saved listing".to_owned(),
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
            ptx: self.reviewer.keeps_clean_code().then(|| ptx.clone()),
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
        // A module with no kernel at all may owe that to a mistake, which ptxas will name.
        if !self.note_kernels(module.summary.kernels()) && module.summary.kernels().next().is_some()
        {
            return Ok(Vec::new());
        }
        let toolchain = &self.reviewer.toolchain;
        let analyse = |cubin: &Cubin, assembler: String| {
            let origin = Origin::Assembled {
                target,
                assembler: assembler.into(),
                module: Arc::clone(module),
            };
            self.analyse_cubin(cubin, None, &origin, Threads::This)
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

    /// Reviews `kernels`, or else all.
    fn analyse_cubin(
        &self,
        cubin: &Cubin,
        kernels: Option<&[&str]>,
        origin: &Origin<'_>,
        threads: Threads,
    ) -> Result<Vec<KernelReview>> {
        let toolchain = &self.reviewer.toolchain;
        let bytes: Arc<[u8]> = cubin.read()?.into();
        let attributes = origin.attributes_of(&bytes);
        let cache = VerdictCache::of(self, &bytes, &attributes, origin)?;
        let (mut reviews, missing) =
            cache.as_ref().map(|it| it.recall(kernels)).unwrap_or_default();
        let missing = missing.iter().map(String::as_str).collect_vec();
        let kernels = match (reviews.is_empty(), missing.is_empty()) {
            (true, _) => kernels,
            (false, false) => Some(&missing[..]),
            (false, true) => return Ok(reviews),
        };

        let listing = match kernels {
            Some(kernels) => {
                let callee = self.reviewer.callee.as_deref();
                let pointees =
                    kernels.iter().flat_map(|kernel| attributes.pointees(kernel, callee));
                toolchain
                    .disassemble_only(cubin, &kernels.iter().copied().chain(pointees).collect_vec())
            }
            None => toolchain.disassemble(cubin),
        };
        let listing = listing.map_err(|error| self.damaged(error))?;
        let listing = self.parse(&listing)?;
        // One kernel can name another, to launch it.
        let is_chosen =
            |entry: &KernelEntry<'_>| kernels.is_none_or(|it| it.contains(&entry.symbol()));
        let entries = listing.kernels().filter(is_chosen).collect_vec();
        for review in self.analyse(&entries, &attributes, origin, threads) {
            cache.iter().for_each(|cache| cache.keep(&review));
            let cubin = self.reviewer.keeps_clean_code().then(|| Arc::clone(&bytes));
            reviews.push(KernelReview { cubin, ..review });
        }
        Ok(reviews)
    }

    /// Blames the input for what a tool that read it complains of.
    fn damaged(&self, error: ToolchainError) -> Error {
        match error {
            ToolchainError::Tool { message, .. } => {
                let reason =
                    message.lines().next().unwrap_or_default().split_whitespace().join(" ");
                Error::Damaged { file: self.input.file.clone(), reason }
            }
            ToolchainError::DamagedBinary { reason, .. } => {
                Error::Damaged { file: self.input.file.clone(), reason }
            }
            ToolchainError::PtxCutShort(_) => {
                ToolchainError::PtxCutShort(self.input.file.clone()).into()
            }
            ToolchainError::NoGpuCode(_) => {
                ToolchainError::NoGpuCode(self.input.file.clone()).into()
            }
            error => error.into(),
        }
    }

    fn parse<'t>(&self, listing: &'t str) -> Result<Listing<'t>> {
        Listing::parse(listing).map_err(|reason| self.unreadable(reason))
    }

    fn unreadable(&self, reason: ParseError) -> Error {
        Error::Listing { file: self.input.file.clone(), reason }
    }

    fn analyse(
        &self,
        entries: &[KernelEntry<'_>],
        attributes: &Attributes,
        origin: &Origin<'_>,
        threads: Threads,
    ) -> Vec<KernelReview> {
        threads.filter_map(entries, |entry| self.kernel(entry, attributes, origin, None))
    }

    /// `callee` is the symbol of the one function of a [table] that its pointers are taken to lead to.
    fn kernel(
        &self,
        entry: &KernelEntry<'_>,
        attributes: &Attributes,
        origin: &Origin<'_>,
        callee: Option<&str>,
    ) -> Option<KernelReview> {
        let (target, assembler, module) = match origin {
            Origin::Assembled { target, assembler, module } => {
                (Some(*target), Arc::clone(assembler), Some(module))
            }
            Origin::Given { modules } => {
                let ptx_target = entry.ptx_target().unwrap_or(entry.architecture());
                let target = target_of_entry(entry);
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
        self.wanted_name(entry.symbol())?;
        if let Some(reason) = self.misfit(entry.symbol(), attributes) {
            self.note(|notes| _ = notes.misfits.insert((entry.symbol().to_owned(), reason)));
            return None;
        }

        let mut options = self.options(entry.symbol(), attributes, module);
        options.ptx_target = target.map(|target| target.ptx().number());
        options.callee = callee.or(options.callee);
        options.has_other_callees = callee.is_some();
        let analyse = |kernel: Kernel| (kernel.analyse(&options), kernel);
        // Unless they were named, the functions that it may point to are shown only if they decide it.
        let pointees = attributes.pointees(entry.symbol(), options.callee);
        let whole = (!pointees.is_empty()).then(|| analyse(entry.read_with(&pointees)));
        let whole =
            whole.filter(|(it, _)| it.unknown_reason().is_none() || options.callee.is_some());
        let (analysis, kernel) = whole.unwrap_or_else(|| analyse(entry.read()));
        let review =
            KernelReview::new(entry.symbol(), target, assembler, analysis).with_code(kernel);
        let keeps_code = match self.reviewer.keeps {
            Keep::AllCode => true,
            Keep::CodeOfFindings => !review.cited.is_empty(),
            Keep::Verdicts => false,
        };
        let code = review.code.filter(|_| keeps_code);
        Some(KernelReview { code, module: module.cloned(), ..review })
    }

    fn options<'o>(
        &'o self,
        symbol: &str,
        attributes: &'o Attributes,
        module: Option<&'o Arc<Module>>,
    ) -> Options<'o> {
        let mut options = Options::default();
        options.block = self.reviewer.block;
        options.launch = Some(&self.reviewer.launch);
        options.recorded = self.launches(symbol);
        options.previous_kernels = Some(self);
        options.attributes = Some(attributes);
        options.ptx = module.map(|module| &module.summary);
        options.callee = self.reviewer.callee.as_deref();
        options
    }

    /// Whether a GPU that was asked for would load machine code built for `built`.
    fn wants_cubin(&self, built: Target) -> bool {
        let loads = |wanted: &Target| {
            wanted.sass().loads(built.sass()) && accepts_ptx(*wanted, built.ptx())
        };
        self.targets.is_empty() || self.targets.iter().any(loads)
    }

    /// Notes that the input has a kernel, and returns its demangled name if it is to get a verdict.
    fn wanted_name(&self, symbol: &str) -> Option<String> {
        if self.input.recorded.is_some() {
            self.launches(symbol)?;
            self.note(|notes| _ = notes.launched.insert(symbol.to_owned()));
        }
        let (name, wanted) = (demangle(symbol), &self.reviewer.kernels);
        if wanted.is_empty() || wanted.iter().any(|wanted| is_called(symbol, &name, wanted)) {
            self.note(|notes| _ = notes.symbols.insert(symbol.to_owned()));
            return (self.goal != Goal::Names).then_some(name);
        }
        self.note(|notes| _ = notes.other_kernels.insert(name));
        None
    }

    /// Returns whether any of them is to get a verdict.
    fn note_kernels<'s>(&self, symbols: impl Iterator<Item = &'s str>) -> bool {
        symbols.filter_map(|symbol| self.wanted_name(symbol)).count() > 0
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
        let wanted = symbols.filter(|symbol| self.wanted_name(symbol).is_some());
        wanted.map(|symbol| unknown(symbol, target, reason.to_string())).collect()
    }
}

/// Who analyses the kernels of a listing. Where listings are read side by side, each keeps to its thread: a
/// thread that waits for others takes on more listings, and would hold them all in memory.
#[derive(Clone, Copy)]
pub(crate) enum Threads {
    This,
    All,
}

impl Threads {
    fn filter_map<J: Sync, R: Send>(
        self,
        jobs: &[J],
        work: impl Fn(&J) -> Option<R> + Send + Sync,
    ) -> Vec<R> {
        match self {
            Self::All => jobs.par_iter().filter_map(work).collect(),
            Self::This => jobs.iter().filter_map(work).collect(),
        }
    }
}

/// That of machine code for `sass`, which was made from PTX for that GPU unless it says otherwise.
fn target_of(ptx_target: Option<u32>, sass: Arch) -> Option<Target> {
    let older = ptx_target.filter(|&number| number != sass.number());
    let ptx = older.map_or(Some(sass), |number| format!("sm_{number}").parse().ok())?;
    Target::new(ptx, sass).ok()
}

fn target_of_entry(entry: &KernelEntry<'_>) -> Option<Target> {
    target_of(entry.ptx_target(), entry.architecture_name().parse().ok()?)
}

/// A plain `sm_90` names a GPU and takes whatever PTX there is. `compute_52:sm_90` insists.
fn accepts_ptx(wanted: Target, ptx: Arch) -> bool {
    wanted.ptx() == wanted.sass() || wanted.ptx() == ptx
}

/// Stands for code whose kernels have not even a name.
fn unread(what: &str, reason: &str) -> KernelReview {
    unknown(what, None, reason.to_owned())
}

fn unknown(symbol: &str, target: Option<Target>, reason: String) -> KernelReview {
    KernelReview::new(symbol, target, "none".into(), Analysis::unknown(reason))
}
