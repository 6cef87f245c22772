//! A PTX module, and the places in the source that its lines came from.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use warplock_formats::ptx::{self, Location};

use crate::{Arch, Error, Language, Rejection, Result, Source, diagnostic::Place, rust::Inputs};

/// A PTX module.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ptx {
    pub(crate) text: String,
    /// The file that errors name where the module has no line table.
    pub(crate) file: PathBuf,
    /// Whether the user gave this very text, so that its own lines are the ones to point at.
    #[serde(default)]
    pub(crate) is_the_source: bool,
    pub(crate) source_folder: PathBuf,
    pub(crate) warnings: String,
    /// The first atomic operation whose ordering rustc dropped.
    pub(crate) lost_ordering: Option<Rejection>,
    /// What rustc and cargo read, beside the source itself. Such a module is never cached.
    #[serde(skip)]
    pub(crate) inputs: Inputs,
    /// What it was compiled from, for errors to quote.
    #[serde(skip)]
    pub(crate) source: Option<Arc<Source>>,
}

impl Ptx {
    pub(crate) fn new(text: String, file: PathBuf) -> Self {
        Self {
            text,
            file,
            is_the_source: false,
            source_folder: PathBuf::new(),
            warnings: String::new(),
            lost_ordering: None,
            inputs: Inputs::default(),
            source: None,
        }
    }

    /// The module's text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// What the compiler warned of, as it would print it.
    pub fn warnings(&self) -> &str {
        &self.warnings
    }

    /// Checks that the module may go into a program. [`Build`](crate::Build) does this.
    ///
    /// # Errors
    ///
    /// If rustc dropped the ordering of an operation of `core::sync::atomic`.
    pub fn ensure_orderings_kept(&self) -> Result<()> {
        self.lost_ordering.clone().map_or(Ok(()), |rejection| Err(rejection.into()))
    }

    /// The folder that relative paths in the line table start from.
    pub fn source_folder(&self) -> &Path {
        &self.source_folder
    }

    /// The architecture in its `.target` directive.
    ///
    /// # Errors
    ///
    /// If it has none, or one that is too new to be known.
    pub fn arch(&self) -> Result<Arch> {
        let mut options = ptx::target(&self.text).into_iter();
        let name = options.find(|option| option.starts_with("sm_")).ok_or(Error::NoPtxTarget)?;
        name.parse()
            .map_err(|_| Error::TooNew(format!("PTX for {name} is not known to these tools")))
    }

    pub(crate) fn is_debug(&self) -> bool {
        ptx::target(&self.text).iter().any(|option| option == "debug")
    }

    /// A hash that ignores comments. Those on `.loc` change whenever a line of the library moves.
    pub(crate) fn key(&self) -> String {
        let code = ptx::lines(&self.text).filter(|line| !line.trim().is_empty());
        crate::cache::key([code.format_with("\n", |line, f| f(&line.trim_end())).to_string()])
    }

    pub(crate) fn is_rust(&self) -> bool {
        let language = self.source.as_deref().map(Source::language);
        matches!(language, Some(Language::Rust | Language::Cargo))
    }

    /// Line `number` without its comment, and with single spaces.
    pub(crate) fn statement(&self, number: usize) -> Option<String> {
        Some(ptx::lines(&self.text).nth(number.checked_sub(1)?)?.split_whitespace().join(" "))
    }

    /// The first line within a function that names `symbol`.
    pub(crate) fn first_use(&self, symbol: &str) -> Option<usize> {
        let uses = |line: &str| line.starts_with('\t') && ptx::names(line).contains(symbol);
        Some(ptx::lines(&self.text).position(|line| uses(&line))? + 1)
    }

    /// The place in the user's source that line `number` of the module came from.
    pub(crate) fn place(&self, number: usize) -> Place {
        let compiled_from = self.source_place(number).filter(|_| !self.is_the_source);
        compiled_from.unwrap_or_else(|| Place {
            file: self.file.clone(),
            line: number,
            column: 1,
            length: None,
        })
    }

    /// The same, but for inline assembly the statement's own line, where the line table has only the first.
    pub(crate) fn exact_place(&self, number: usize) -> Place {
        let start = self.place(number);
        self.place_in_template(number, &start).unwrap_or(start)
    }

    fn place_in_template(&self, number: usize, start: &Place) -> Option<Place> {
        let earlier = self.text.lines().take(number - 1).collect_vec();
        let marker = earlier.iter().rposition(|line| line.ends_with(" inline asm"))?;
        let earlier =
            Some(&earlier[marker..]).filter(|it| it[0].contains("begin") && !self.is_the_source)?;

        // Operands have become registers, and the rest is as the user wrote it.
        let statement = self.statement(number)?;
        let word = statement
            .split(' ')
            .filter(|word| !word.contains('%'))
            .max_by_key(|word| word.len())?;
        let copies = earlier.iter().filter(|line| line.contains(word)).count();
        let text = start.read(self.source.as_deref())?;
        // A template may have a comment or an operand between each two of its lines.
        let lines = (1..).zip(text.lines()).skip(start.line - 1).take(2 * earlier.len() + 2);
        let (line, at) =
            lines.filter_map(|(line, text)| Some((line, text.find(word)?))).nth(copies)?;
        Some(Place { file: start.file.clone(), line, column: at + 1, length: Some(word.len()) })
    }

    fn source_place(&self, number: usize) -> Option<Place> {
        let earlier = ptx::lines(&self.text).take(number.saturating_sub(1));
        let location = earlier.filter_map(|line| Location::on(&line)).last()?;
        let file = self.source_folder.join(ptx::files(&self.text).get(&location.file)?);
        let (line, column) = (location.line as usize, location.column as usize);
        (line > 0).then_some(Place { file, line, column, length: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ptx(text: &str) -> Ptx {
        Ptx::new(text.to_owned(), "k.ptx".into())
    }

    #[test]
    fn the_target_is_read_with_its_options() {
        let ptx = ptx("// .target sm_90\r\n.version 8.7\r\n.target sm_52, debug\r\n");
        assert_eq!(ptx.arch().unwrap().number(), 52);
        assert!(ptx.is_debug());
    }

    #[test]
    fn a_future_target_asks_for_newer_tools() {
        assert!(matches!(ptx(".target sm_200").arch(), Err(Error::TooNew(_))));
    }

    #[test]
    fn a_line_is_placed_in_the_source_where_there_is_a_line_table() {
        let ptx = ptx(
            "bad;\n.loc 2 7 1\n.local .b8 x;\nbad;\n.loc 1 9 1\n.file 1 \"a.rs\"\n.file 2 \"b c.rs\"\n",
        );
        let place = |ptx: &Ptx, number| (ptx.place(number).file, ptx.place(number).line);
        assert_eq!(place(&ptx, 1), ("k.ptx".into(), 1));
        assert_eq!(place(&ptx, 4), ("b c.rs".into(), 7));
        assert_eq!(place(&Ptx { is_the_source: true, ..ptx }, 4), ("k.ptx".into(), 4));
    }
}
