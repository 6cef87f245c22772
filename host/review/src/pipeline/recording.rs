//! The launches that an input has from a recording, and the kernels that those overlap.

use std::fmt;

use warplock_formats::{launch::Previous, recording::Launches};
use warplock_sass::{Attributes, Kernel, Launch, Listing, PreviousKernels, demangle, is_called};
use warplock_toolchain::Cubin;

use super::{Notes, Pipeline};
use crate::{Error, Result, names::shortened};

impl Pipeline<'_> {
    /// Those of the kernel `symbol`.
    pub(super) fn launches(&self, symbol: &str) -> Option<&Launches> {
        let (kernels, name) = (&self.input.recorded.as_ref()?.kernels, demangle(symbol));
        kernels.iter().map(|(_, it)| it).find(|it| is_called(symbol, &name, &it.kernel))
    }

    /// Why the kernel cannot take its arguments, be they from flags or from a file.
    pub(super) fn misfit(&self, symbol: &str, attributes: &Attributes) -> Option<String> {
        let mut launches = self.launches(symbol).into_iter().flat_map(Launches::all);
        (launches.find_map(|launch| attributes.misfit(symbol, launch)))
            .or_else(|| attributes.misfit(symbol, &self.reviewer.launch))
    }

    pub(super) fn refuse_second_launch(&self) -> Result<()> {
        let is_given = self.reviewer.block.is_some() || self.reviewer.launch != Launch::default();
        let file =
            self.input.recorded.iter().flat_map(|it| &it.kernels).next().filter(|_| is_given);
        let reason = "gives the launch already; leave out --block, --grid, --cluster and --arg, or edit the file";
        file.map_or(Ok(()), |(file, _)| {
            Err(Error::BadRecording { file: file.clone(), reason: reason.into() })
        })
    }

    /// Every launch is of a kernel that is there, and fits it.
    pub(super) fn account_for_launches(&self, notes: &Notes) -> Result<()> {
        let kernels = self.input.recorded.iter().flat_map(|it| &it.kernels);
        for (index, (file, Launches { kernel, code, .. })) in kernels.clone().enumerate() {
            let is_it = |symbol: &String| is_called(symbol, &demangle(symbol), kernel);
            let name = shortened(&demangle(kernel)).into_owned();
            let reason = match notes.misfits.iter().find(|(symbol, _)| is_it(symbol)) {
                Some((_, reason)) => {
                    format!("does not fit `{name}`, which {reason}; mend its `arguments`")
                }
                None if !notes.launched.iter().any(is_it) => {
                    format!(
                        "is for `{name}`, which {} does not have; `warplock list` shows its kernels",
                        code.display()
                    )
                }
                None if kernels.clone().take(index).any(|(_, other)| other.kernel == *kernel) => {
                    format!("is the second file for `{name}`; put all its launches in one")
                }
                None => continue,
            };
            return Err(Error::BadRecording { file: file.clone(), reason });
        }
        Ok(())
    }
}

impl PreviousKernels for Pipeline<'_> {
    fn code(&self, previous: &Previous) -> Option<Kernel> {
        let cubin = Cubin::at(self.input.recorded.as_ref()?.previous.get(&previous.code)?.path()?);
        let listing = self.reviewer.toolchain.disassemble_only(&cubin, &[&previous.kernel]).ok()?;
        let listing = Listing::parse(&listing).ok()?;
        Some(listing.kernels().find(|entry| entry.symbol() == previous.kernel)?.read())
    }
}

impl fmt::Debug for Pipeline<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("input", &self.input.file).finish_non_exhaustive()
    }
}
