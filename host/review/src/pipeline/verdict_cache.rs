//! Remembers each kernel's verdict under a hash of its code, its launch and this build of warplock, so that checking a
//! rebuilt library costs only the kernels that changed.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use object::{Object, ReadCache};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use warplock_formats::cubin::Index;
use warplock_sass::{Analysis, Attributes, Instruction};
use warplock_toolchain::Target;

use super::{AS_BUILT, Origin, Pipeline, digests::Digests};
use crate::{KernelReview, Result};

/// What tells this build of the running program from any other. A version alone would not, between two commits.
pub(crate) fn build_id() -> Option<String> {
    let path = std::env::current_exe().ok()?;
    let program = ReadCache::new(fs_err::File::open(&path).ok()?);
    let id = match object::File::parse(&program).ok()?.build_id().ok()? {
        Some(id) => id.to_vec(),
        // Not every linker writes one, and the wheel's does not.
        None => Sha256::digest(fs_err::read(path).ok()?).to_vec(),
    };
    Some(format!("{id:x?}"))
}

/// The stored verdicts on the kernels of one cubin.
pub(super) struct VerdictCache<'a> {
    pipeline: &'a Pipeline<'a>,
    attributes: &'a Attributes,
    origin: &'a Origin<'a>,
    symbols: Vec<String>,
    digests: Digests<'a>,
    /// What all its kernels' verdicts depend on.
    context: String,
}

#[derive(Deserialize, Serialize)]
struct Stored<'a> {
    target: Option<Target>,
    analysis: Cow<'a, Analysis>,
    cited: Cow<'a, BTreeMap<usize, Instruction>>,
}

impl<'a> VerdictCache<'a> {
    /// `None` unless the reviewer caches verdicts.
    pub(super) fn of(
        pipeline: &'a Pipeline<'a>,
        cubin: &'a [u8],
        attributes: &'a Attributes,
        origin: &'a Origin<'a>,
    ) -> Result<Option<Self>> {
        let reviewer = pipeline.reviewer;
        let Some(build) = &reviewer.build_id else {
            return Ok(None);
        };
        // The disassembler will say what is wrong with a cubin that cannot be read.
        let (Ok(index), Ok(digests)) = (Index::read(cubin), Digests::of(cubin)) else {
            return Ok(None);
        };
        let targets = match origin {
            Origin::Assembled { target, .. } => std::slice::from_ref(target),
            Origin::Given { .. } => &pipeline.targets,
        };
        let [_, nvdisasm, _] = reviewer.toolchain.cuda_tools()?;
        let context = format!("{build} {nvdisasm} {targets:?}");
        let symbols = index.kernels.into_iter().map(|(symbol, _)| symbol).collect();
        Ok(Some(Self { pipeline, attributes, origin, symbols, digests, context }))
    }

    /// The reviews that it has of `kernels`, or else of all that were asked for, and the symbols of the rest.
    pub(super) fn recall(&self, kernels: Option<&[&str]>) -> (Vec<KernelReview>, Vec<String>) {
        let all = self.symbols.iter().map(String::as_str).collect_vec();
        let symbols =
            kernels.unwrap_or(&all).iter().filter(|it| self.pipeline.wanted_name(it).is_some());
        symbols
            .map(|&symbol| self.review(symbol).ok_or_else(|| symbol.to_owned()))
            .partition_result()
    }

    fn review(&self, symbol: &str) -> Option<KernelReview> {
        let toolchain = &self.pipeline.reviewer.toolchain;
        let json = self.keys(symbol)?.iter().find_map(|key| toolchain.recall(key))?;
        let Stored { target, analysis, cited } = serde_json::from_slice(&json).ok()?;
        let (assembler, module) = match self.origin {
            Origin::Assembled { assembler, module, .. } => {
                (Arc::clone(assembler), Some(Arc::clone(module)))
            }
            Origin::Given { .. } => (AS_BUILT.into(), None),
        };
        let review = KernelReview::new(symbol, target, assembler, analysis.into_owned());
        Some(KernelReview { cited: cited.into_owned(), module, ..review })
    }

    /// A cache that cannot be written to only costs time.
    pub(super) fn keep(&self, review: &KernelReview) {
        let (analysis, cited) = (Cow::Borrowed(&review.analysis), Cow::Borrowed(&review.cited));
        let json = serde_json::to_vec(&Stored { target: review.target, analysis, cited });
        if let (Some([of_code, with_lines]), Ok(json)) = (self.keys(&review.symbol), json) {
            let key = if review.cited.is_empty() { of_code } else { with_lines };
            _ = self.pipeline.reviewer.toolchain.remember(&key, &json);
        }
    }

    /// The key of a verdict that names no source line, and that of one which does and so changes when lines move.
    /// A kernel that calls through pointers has neither: it depends on the whole cubin.
    fn keys(&self, symbol: &str) -> Option<[String; 2]> {
        let callee = self.pipeline.reviewer.callee.as_deref();
        if callee.is_some() || !self.attributes.pointees(symbol, None).is_empty() {
            return None;
        }
        let modules = self.origin.modules().iter().map(Some).chain([None]);
        let options =
            modules.map(|it| self.pipeline.options(symbol, self.attributes, it).describe(symbol));
        let of_code =
            format!("{} {:x?} {}", self.context, self.digests.code(symbol)?, options.format(" "));
        let with_lines = format!("{of_code} {:x?}", self.digests.lines());
        Some([of_code, with_lines])
    }
}
