//! The chain of inlined calls that leads to an instruction, and which of its lines is the user's own.

use itertools::Itertools;
use warplock_sass::Instruction;

use crate::{KernelReview, sources::Place};

/// Folders that hold somebody else's code, beside the CUDA toolkit's.
const LIBRARIES: [&str; 8] = [
    "/site-packages/",
    "/dist-packages/",
    "/third_party/",
    "/.cargo/registry/",
    "include/cutlass/",
    "include/cute/",
    "include/cub/",
    "include/thrust/",
];

/// One line of a chain.
#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub(crate) place: Place,
    pub(crate) is_library: bool,
}

/// The line of an instruction and each call that it was inlined at, from the innermost. The toolkit's own
/// wrappers, such as `atomicCAS`, are left out. It is empty without line information.
#[derive(Debug)]
pub(crate) struct Frames(pub(crate) Vec<Frame>);

impl Frames {
    pub(crate) fn of(kernel: &KernelReview, instruction: &Instruction) -> Self {
        let mut places = Place::chain(kernel, instruction);
        if places.is_empty() {
            places.extend(Place::in_kernel(kernel, instruction));
        }
        Self::new(places)
    }

    fn new(mut places: Vec<Place>) -> Self {
        places.retain(|place| place.line > 0);
        let is_in_library = |place: &Place| {
            let path = format!("/{}", place.file.display());
            LIBRARIES.iter().any(|folder| path.contains(folder))
        };
        // Whoever checks a kernel that lies wholly in a library wants to see that library's lines.
        let has_own = !places.iter().all(is_in_library);
        let frame = |place| Frame { is_library: has_own && is_in_library(&place), place };
        Self(places.into_iter().map(frame).collect())
    }

    /// The lines outside libraries.
    pub(crate) fn own(&self) -> impl Iterator<Item = &Place> {
        self.0.iter().filter(|frame| !frame.is_library).map(|frame| &frame.place)
    }

    /// The line that a report leads with: the innermost in the kernel's own file, and so not one in a helper's header.
    pub(crate) fn lead(&self) -> Option<&Place> {
        let outermost = self.own().last()?;
        self.own().find(|place| place.file == outermost.file)
    }

    /// A line of text for each of its own frames, and one for each run of a library's.
    pub(crate) fn folded(&self, show: impl Fn(&Place) -> String) -> Vec<String> {
        let runs = self.0.chunk_by(|a, b| a.is_library && b.is_library);
        let line = |run: &[Frame]| match run {
            [only] if !only.is_library => show(&only.place),
            _ => {
                let entry = &run[run.len() - 1].place;
                let name = entry.file.file_name().unwrap_or_default().display();
                let frames = if run.len() == 1 { "frame" } else { "frames" };
                format!("{name}:{} ({} {frames} of a library)", entry.line, run.len())
            }
        };
        runs.map(line).collect_vec()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(files: &[&str]) -> Frames {
        Frames::new(
            (1..).zip(files).map(|(line, file)| Place { file: file.into(), line }).collect(),
        )
    }

    #[test]
    fn a_report_leads_with_the_kernels_own_file_and_folds_libraries() {
        let barrier = "third_party/cutlass/barrier.h";
        let frames = frames(&[barrier, barrier, "sync.h", "gemm.cu", "gemm.cu"]);
        assert_eq!(frames.lead().unwrap().to_string(), "gemm.cu:4");
        assert_eq!(
            frames.folded(Place::to_string),
            ["barrier.h:2 (2 frames of a library)", "sync.h:3", "gemm.cu:4", "gemm.cu:5"]
        );
    }

    #[test]
    fn a_kernel_of_a_library_shows_that_librarys_lines() {
        assert_eq!(frames(&["include/cute/a.h", "include/cutlass/b.h"]).own().count(), 2);
    }
}
