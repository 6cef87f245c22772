//! The way from a text that nvdisasm or cuobjdump printed, or from PTX that was found among other files.

use std::path::Path;

use itertools::Itertools;
use warplock_sass::{Attributes, has_instructions, is_listing};
use warplock_toolchain::Embedded;

use super::{Origin, Pipeline, Threads};
use crate::{Error, KernelReview, Result, input::bare_listing};

impl Pipeline<'_> {
    pub(super) fn printout(&self, path: &Path) -> Result<Vec<KernelReview>> {
        let mut text = warplock_formats::text::read(path)?;
        let modules = Embedded::in_text(&text)?;
        let count = modules.ptx_files().len();
        // `cuobjdump -sass` prints these headings too, with no module under any.
        if count > 0 && count < text.matches("Fatbin ptx code:").count() {
            let reason = "a PTX module in it is not whole".to_owned();
            return Err(Error::Damaged { file: self.input.file.clone(), reason });
        }
        text = bare_listing(&text);
        if count == 0 && self.input.is_found && !is_listing(&text) {
            return Err(Error::Foreign(self.input.file.clone()));
        }
        let mut kernels = self.binary(&modules)?;
        if count == 0 || has_instructions(&text) {
            let listing = self.parse(&text)?;
            listing.verify().map_err(|reason| self.unreadable(reason))?;
            let (entries, attributes) =
                (listing.kernels().collect_vec(), Attributes::of_listing(&text));
            kernels.extend(self.analyse(
                &entries,
                &attributes,
                &Origin::Given { modules: &[] },
                Threads::All,
            ));
        }
        Ok(kernels)
    }
}
