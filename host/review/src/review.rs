//! What a review found.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use itertools::Itertools;
use warplock_sass::{
    Analysis, Finding, Instruction, Kernel, Label, PtxModule, Rule, Verdict, demangle, is_called,
};
use warplock_toolchain::{Ptx, Source, Target};

use crate::{fingerprint::Identity, names::shortened};

/// The verdicts on one input. It displays as its findings, in plain text.
#[derive(Debug)]
pub struct Review {
    pub(crate) file: PathBuf,
    /// What tells it from the other builds of its kernels in a compiler's cache.
    pub(crate) variant: Option<String>,
    pub(crate) source: Option<Source>,
    pub(crate) kernels: Vec<KernelReview>,
    pub(crate) unsupported: Vec<(Target, String)>,
    /// Apart from those, as snapshots have only those.
    pub(crate) left_out: Vec<(Target, String)>,
    /// Whether a target that was asked for has no verdict at all.
    pub(crate) lacks_a_target: bool,
    pub(crate) warnings: Vec<String>,
    /// The tools that made the code, with their versions.
    pub(crate) tools: String,
}

/// The verdict on one kernel for one target.
#[derive(Debug)]
pub struct KernelReview {
    pub(crate) symbol: String,
    pub(crate) name: String,
    pub(crate) callee: Option<String>,
    /// `None` for code of an architecture that the tools do not know.
    pub(crate) target: Option<Target>,
    pub(crate) assembler: Arc<str>,
    /// The translation unit of a binary that it is in. Two may each have a static kernel of one name.
    pub(crate) unit: Option<String>,
    /// What a JIT compiler generated for it, and kept in its cache.
    pub(crate) generated_source: Option<PathBuf>,
    pub(crate) analysis: Analysis,
    /// The instructions that the analysis points at, by index, and with a finding the first, whose line is the
    /// kernel's definition. The rest of the code may not be kept.
    pub(crate) cited: BTreeMap<usize, Instruction>,
    /// One for each finding, and then one if it is `unknown`.
    pub(crate) identities: Vec<Identity>,
    pub(crate) code: Option<Kernel>,
    pub(crate) cubin: Option<Arc<[u8]>>,
    pub(crate) module: Option<Arc<Module>>,
}

/// The PTX that a kernel was assembled from.
#[derive(Debug)]
pub(crate) struct Module {
    pub(crate) summary: PtxModule,
    /// `None` where only findings are kept.
    pub(crate) ptx: Option<Ptx>,
    pub(crate) source_folder: PathBuf,
}

impl Review {
    /// The input's file.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Each kernel on each target, in order of name and then of target.
    pub fn kernels(&self) -> &[KernelReview] {
        &self.kernels
    }

    /// The targets that cannot express the code, each with the compiler's reason.
    pub fn unsupported(&self) -> &[(Target, String)] {
        &self.unsupported
    }

    /// Each target on which some or all kernels have no verdict, with the reason: those that are
    /// [unsupported](Self::unsupported), and those asked for that the input has no code for.
    pub fn unchecked(&self) -> impl Iterator<Item = &(Target, String)> {
        self.unsupported.iter().chain(&self.left_out)
    }

    /// What the compiler warned of, as it would print it.
    pub fn compiler_warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether every kernel could be analysed, none has a finding, and each target that was asked for has a verdict.
    pub fn is_clean(&self) -> bool {
        !self.lacks_a_target && self.kernels.iter().all(|kernel| kernel.verdict() == Verdict::Clean)
    }

    /// Drops the findings of `rule`, in the kernels [called](KernelReview::is_called) `kernel` or else in all.
    pub fn allow(&mut self, rule: Rule, kernel: Option<&str>) {
        self.allow_for_parameter(rule, kernel, None);
    }

    /// The same for the findings about one parameter, counted from 1, as of weights that are loaded early on purpose.
    pub fn allow_for_parameter(
        &mut self,
        rule: Rule,
        kernel: Option<&str>,
        parameter: Option<usize>,
    ) {
        let chosen =
            self.kernels.iter_mut().filter(|each| kernel.is_none_or(|name| each.is_called(name)));
        chosen.for_each(|kernel| kernel.analysis.allow(rule, parameter));
        self.identify();
    }

    /// What people know one of its kernels by.
    pub(crate) fn title_of(&self, kernel: &KernelReview) -> String {
        let variant = self.variant.iter().map(|variant| format!("[{variant}]"));
        [shortened(&kernel.title()).into_owned()].into_iter().chain(variant).join(" ")
    }

    /// The reviews of one kernel after another, each on all its targets.
    pub(crate) fn by_kernel(&self) -> impl Iterator<Item = &[KernelReview]> {
        self.kernels.chunk_by(|a, b| a.subject() == b.subject())
    }
}

impl fmt::Display for Review {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let styled = crate::report::findings(std::slice::from_ref(self));
        write!(f, "{}", anstream::adapter::strip_str(&styled))
    }
}

impl KernelReview {
    /// With no code, and so none of its instructions to point at.
    pub(crate) fn new(
        symbol: &str,
        target: Option<Target>,
        assembler: Arc<str>,
        analysis: Analysis,
    ) -> Self {
        Self {
            symbol: symbol.to_owned(),
            name: demangle(symbol),
            callee: None,
            target,
            assembler,
            unit: None,
            generated_source: None,
            analysis,
            cited: BTreeMap::new(),
            identities: Vec::new(),
            code: None,
            cubin: None,
            module: None,
        }
    }

    /// Gives it the code that was analysed.
    pub(crate) fn with_code(self, code: Kernel) -> Self {
        let labels = self.findings().iter().flat_map(Finding::labels).map(Label::instruction);
        let entry = self.findings().first().map(|_| 0);
        let indices = labels.chain(self.analysis.unknown_place()).chain(entry);
        let cited =
            indices.filter_map(|index| Some((index, code.instructions().get(index)?.clone())));
        Self { cited: cited.collect(), code: Some(code), ..self }
    }

    /// The instructions of one of its findings, each with the part that it plays.
    pub(crate) fn labelled<'a>(
        &'a self,
        finding: &'a Finding,
    ) -> impl Iterator<Item = (&'a Instruction, &'a str)> {
        let labels = finding.labels().iter();
        labels.filter_map(|label| Some((self.cited.get(&label.instruction())?, label.text())))
    }

    /// The name in the binary.
    pub fn symbol(&self) -> &str {
        &self.symbol
    }

    /// The demangled name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The function that its pointers were taken to lead to, if [those named](crate::Reviewer::callee) were too many
    /// to follow at once. The kernel then has a review for each.
    pub fn callee(&self) -> Option<&str> {
        self.callee.as_deref()
    }

    /// Whether `name` is its symbol, its demangled name, or that without the parameters or the namespace. In a
    /// pattern, `*` stands for any text and `?` for one character.
    pub fn is_called(&self, name: &str) -> bool {
        is_called(&self.symbol, &self.name, name)
    }

    /// The target, unless the code is for an architecture that the tools do not know.
    pub fn target(&self) -> Option<Target> {
        self.target
    }

    /// What made the SASS, such as `ptxas 12.9.86`. Another assembler may give another verdict.
    pub fn assembler(&self) -> &str {
        &self.assembler
    }

    /// The verdict.
    pub fn verdict(&self) -> Verdict {
        self.analysis.verdict()
    }

    /// The faults found.
    pub fn findings(&self) -> &[Finding] {
        self.analysis.findings()
    }

    /// Why part of the kernel could not be analysed, if that is so.
    pub fn unknown_reason(&self) -> Option<&str> {
        self.analysis.unknown_reason()
    }

    /// The instruction that that reason is about, if it is about one.
    pub(crate) fn unknown_place(&self) -> Option<&Instruction> {
        self.cited.get(&self.analysis.unknown_place()?)
    }

    /// What the verdict takes to be so, though the code does not show it.
    pub fn assumptions(&self) -> &[String] {
        self.analysis.assumptions()
    }

    /// Its SASS, if there is any and the [`Reviewer`](crate::Reviewer) kept it.
    #[doc(hidden)]
    pub fn sass(&self) -> Option<&Kernel> {
        self.code.as_ref()
    }

    /// The very cubin that was analysed, if there is one and the [`Reviewer`](crate::Reviewer) kept it.
    pub fn cubin(&self) -> Option<&[u8]> {
        self.cubin.as_deref()
    }

    /// The module that it was assembled from, if that is at hand and the [`Reviewer`](crate::Reviewer) kept it.
    pub fn ptx(&self) -> Option<&Ptx> {
        self.module.as_ref()?.ptx.as_ref()
    }

    /// What its reviews on other targets share with it.
    pub(crate) fn subject(&self) -> (&str, &str, Option<&str>) {
        (&self.name, &self.symbol, self.callee())
    }

    /// What people know it by.
    pub(crate) fn title(&self) -> String {
        [self.name()].into_iter().chain(self.callee()).join(" → ")
    }

    pub(crate) fn target_name(&self) -> String {
        self.target.map_or_else(|| "unknown".to_owned(), |target| target.to_string())
    }

    /// The verdict with its grounds: `error (warp-deadlock)`.
    pub(crate) fn outcome(&self) -> String {
        let rules = self.findings().iter().map(|finding| finding.rule().name()).dedup();
        match rules.chain(self.unknown_reason()).join(", ").as_str() {
            "" => self.verdict().to_string(),
            grounds => format!("{} ({grounds})", self.verdict()),
        }
    }
}

/// Gathers the items that have the same key, in the order in which the keys first appear.
pub(crate) fn gather<T, K: std::hash::Hash + Eq>(
    items: impl IntoIterator<Item = (K, T)>,
) -> Vec<(K, Vec<T>)> {
    let mut groups = indexmap::IndexMap::<K, Vec<T>>::new();
    for (key, item) in items {
        groups.entry(key).or_default().push(item);
    }
    groups.into_iter().collect()
}
