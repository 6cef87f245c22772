//! Finds the source text behind an instruction.

use std::{
    cell::RefCell,
    collections::HashMap,
    fmt,
    ops::Range,
    path::{Path, PathBuf},
    rc::Rc,
    sync::LazyLock,
};

use itertools::Itertools;
use warplock_sass::{Instruction, SourceLine};
use warplock_toolchain::Source;

use crate::{
    KernelReview, Review,
    names::{printable, shortened},
};

/// A line table can name any file, so a large one is taken not to be source.
const MAX_BYTES: u64 = 16 << 20;
/// TileLang compiles its source under this name, in a folder that it then removes. Its cache has a copy.
const TILELANG_SCRATCH_FILE: &str = "/tvm_kernels.cu";

/// The source files of one review, each read at most once.
#[derive(Default)]
pub(crate) struct Sources<'a> {
    /// The input, if that is source code. Its text may be in no file.
    source: Option<&'a Source>,
    files: RefCell<HashMap<PathBuf, Option<Rc<str>>>>,
    whole_files: RefCell<HashMap<PathBuf, Option<Rc<str>>>>,
}

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub(crate) file: PathBuf,
    pub(crate) line: u32,
}

impl Place {
    /// The line that a reader would say `instruction` is on: the innermost outside the toolkit's headers.
    pub(crate) fn of(kernel: &KernelReview, instruction: &Instruction) -> Option<Self> {
        let own = |line: &SourceLine| Self::outside_headers(kernel, line.file(), line.line());
        instruction.source().iter().find_map(own).or_else(|| Self::in_kernel(kernel, instruction))
    }

    /// The line of the kernel itself that `instruction` was inlined into.
    pub(crate) fn in_kernel(kernel: &KernelReview, instruction: &Instruction) -> Option<Self> {
        instruction.source().last().map(|line| Self::new(kernel, line.file(), line.line()))
    }

    /// That line and each call that it was inlined at, from the innermost, outside the toolkit's headers.
    pub(crate) fn chain(kernel: &KernelReview, instruction: &Instruction) -> Vec<Self> {
        let own = |line: &SourceLine| Self::outside_headers(kernel, line.file(), line.line());
        instruction.source().iter().filter_map(own).dedup().collect()
    }

    /// A line of a line table, unless it is in a header of the CUDA toolkit or the system.
    pub(crate) fn outside_headers(kernel: &KernelReview, file: &str, line: u32) -> Option<Self> {
        let is_installed =
            |root: &str| root.contains("/targets/") || root.ends_with("..") || root == "/usr";
        let is_header = file.split_once("/include/").is_some_and(|(root, _)| is_installed(root));
        (!is_header).then(|| Self::new(kernel, file, line))
    }

    pub(crate) fn new(kernel: &KernelReview, file: &str, line: u32) -> Self {
        static HERE: LazyLock<PathBuf> =
            LazyLock::new(|| std::env::current_dir().unwrap_or_default());
        let folder = kernel.module.as_ref().map_or(Path::new(""), |module| &module.source_folder);
        let kept =
            kernel.generated_source.clone().filter(|_| file.ends_with(TILELANG_SCRATCH_FILE));
        let file = kept.unwrap_or_else(|| folder.join(unescape(file)));
        Self { file: file.strip_prefix(&*HERE).unwrap_or(&file).to_owned(), line }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

/// Line tables write the bytes of other scripts as `\303\251`. nvdisasm makes a slash of the last backslash.
fn unescape(file: &str) -> String {
    let (mut bytes, mut rest, mut is_in_escapes) = (Vec::new(), file.as_bytes(), false);
    while let Some((&first, after)) = rest.split_first() {
        let digits = after.get(..3).filter(|_| first == b'\\' || first == b'/' && is_in_escapes);
        let escaped =
            digits.and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok());
        let escaped = escaped.filter(|byte| !byte.is_ascii());
        is_in_escapes = escaped.is_some();
        bytes.push(escaped.unwrap_or(first));
        rest = &after[if is_in_escapes { 3 } else { 0 }..];
    }
    String::from_utf8(bytes).unwrap_or_else(|_| file.to_owned())
}

/// Generated source can have a whole file on one line.
fn fit_to_show(text: &str) -> Rc<str> {
    printable(text.lines().map(shortened).format("\n")).into()
}

impl<'a> Sources<'a> {
    pub(crate) fn of(review: &'a Review) -> Self {
        Self { source: review.source.as_ref(), ..Self::default() }
    }

    /// The text of a file as it is shown, if it can still be read.
    pub(crate) fn file(&self, file: &Path) -> Option<Rc<str>> {
        let read = || self.read(file).map(|text| fit_to_show(&text));
        self.files.borrow_mut().entry(file.to_owned()).or_insert_with(read).clone()
    }

    /// The same, with no line shortened.
    pub(crate) fn whole_file(&self, file: &Path) -> Option<Rc<str>> {
        let read = || self.read(file).map(Rc::from);
        self.whole_files.borrow_mut().entry(file.to_owned()).or_insert_with(read).clone()
    }

    fn read(&self, file: &Path) -> Option<String> {
        match self.source {
            Some(source) if source.path().is_none() && file.ends_with(source.file()) => {
                Some(source.text().to_owned())
            }
            _ => {
                file.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_BYTES)?;
                warplock_formats::text::read(file).ok()
            }
        }
    }

    /// A place's file, and where in it that line's code is.
    pub(crate) fn span(&self, place: &Place) -> Option<(Rc<str>, Range<usize>)> {
        let text = self.file(&place.file)?;
        let mut lines = text.split_inclusive('\n');
        let start: usize =
            lines.by_ref().take((place.line as usize).checked_sub(1)?).map(str::len).sum();
        let line = lines.next()?;
        let start = start + line.len() - line.trim_start().len();
        let end = start + line.trim().len();
        (start < end).then(|| (Rc::clone(&text), start..end))
    }

    /// The code on a line, without its indentation.
    pub(crate) fn line(&self, place: &Place) -> Option<String> {
        self.span(place).map(|(text, span)| text[span].to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_names_are_read_as_both_tools_write_them() {
        let names = [r"\303\251.rs", r"\303/251.rs", "/251/a.rs", r"C:\200\a.cu"];
        assert_eq!(names.map(unescape), ["é.rs", "é.rs", "/251/a.rs", r"C:\200\a.cu"]);
    }
}
