//! Why a kernel cannot be called clean, though no fault was found in it.

/// Something that the analysis met and could not settle. It makes the verdict `unknown`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Undecided {
    pub reason: String,
    /// Where, unless it is about the whole kernel.
    pub instruction: Option<usize>,
}

impl Undecided {
    pub(crate) fn at(instruction: usize, reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), instruction: Some(instruction) }
    }

    pub(crate) fn everywhere(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), instruction: None }
    }
}
