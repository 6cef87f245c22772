//! The way through a table of functions that is too large to follow at once: the kernel is checked with each in turn.

use std::rc::Rc;

use itertools::Itertools;
use warplock_formats::cubin::Index;
use warplock_sass::{Attributes, demangle};
use warplock_toolchain::Cubin;

use super::{Origin, Pipeline};
use crate::{Error, KernelReview, Result};

/// A kernel, and the functions that it is to be checked with.
pub(super) struct Table<'a> {
    pub(super) cubin: &'a Cubin,
    pub(super) kernel: &'a str,
    /// The cubin's, which all its tables share.
    attributes: Rc<Attributes>,
    /// Their symbols, in parts that are disassembled together.
    parts: Vec<Vec<String>>,
}

impl Pipeline<'_> {
    /// Those of `kernels` for which the user has named more functions than are followed at once.
    pub(super) fn tables<'a>(
        &self,
        cubin: &'a Cubin,
        index: &Index,
        kernels: impl ExactSizeIterator<Item = &'a str>,
    ) -> Result<Vec<Table<'a>>> {
        let may_have_any = index.is_linked && kernels.len() > 0;
        let Some(pattern) = self.reviewer.callee.as_deref().filter(|_| may_have_any) else {
            return Ok(Vec::new());
        };
        let attributes = Rc::new(Attributes::of_cubin(&cubin.read()?));
        let table = |kernel| {
            let parts = attributes.pointees_in_parts(kernel, pattern);
            (!parts.is_empty()).then(|| Table {
                cubin,
                kernel,
                attributes: Rc::clone(&attributes),
                parts,
            })
        };
        Ok(kernels.filter_map(table).collect())
    }

    /// A review for each function.
    pub(super) fn table(
        &self,
        table: &Table<'_>,
        origin: &Origin<'_>,
    ) -> Result<Vec<KernelReview>> {
        let attributes = &*table.attributes;
        self.progress.inc_length(table.parts.iter().map(|part| part.len() as u64).sum());
        let mut reviews = Vec::new();
        for part in &table.parts {
            let functions = part.iter().map(String::as_str).chain([table.kernel]).collect_vec();
            let listing = self.reviewer.toolchain.disassemble_only(table.cubin, &functions);
            let listing = listing.map_err(|error| self.damaged(error))?;
            let listing = self.parse(&listing)?;
            let entry = listing.kernels().find(|entry| entry.symbol() == table.kernel);
            let entry = entry.ok_or_else(|| Error::Damaged {
                file: self.input.file.clone(),
                reason: format!("nvdisasm finds no code for `{}`", table.kernel),
            })?;
            let review = |callee: &String| {
                let review = self.kernel(&entry, attributes, origin, Some(callee));
                self.progress.inc(1);
                Some(KernelReview { callee: Some(demangle(callee)), ..review? })
            };
            reviews.extend(self.threads.filter_map(part, review));
        }
        Ok(reviews)
    }
}
