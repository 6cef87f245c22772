//! A PTX module, and the little of its text that the toolchain has to read.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Arch, Error, Result, rust::Inputs};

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
    /// What rustc and cargo read, beside the source itself. Such a module is never cached.
    #[serde(skip)]
    pub(crate) inputs: Inputs,
}

impl Ptx {
    pub(crate) fn new(text: String, file: PathBuf) -> Self {
        Self {
            text,
            file,
            is_the_source: false,
            source_folder: PathBuf::new(),
            warnings: String::new(),
            inputs: Inputs::default(),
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
        let name = self
            .target_options()
            .find(|option| option.starts_with("sm_"))
            .ok_or(Error::NoPtxTarget)?;
        name.parse()
            .map_err(|_| Error::TooNew(format!("PTX for {name} is not known to these tools")))
    }

    pub(crate) fn is_debug(&self) -> bool {
        self.target_options().any(|option| option == "debug")
    }

    fn target_options(&self) -> impl Iterator<Item = &str> {
        let options = self.text.lines().find_map(|line| code(line).strip_prefix(".target"));
        options.into_iter().flat_map(|options| options.split(',')).map(str::trim)
    }

    /// A hash that ignores the comments on `.loc`, which change whenever a line of the library moves.
    pub(crate) fn key(&self) -> String {
        let lines = self.text.lines().filter(|line| !line.starts_with("\t// .loc"));
        let lines = lines.map(|line| if line.starts_with("\t.loc") { code(line) } else { line });
        crate::cache::key([lines.collect::<Vec<_>>().join("\n")])
    }

    /// The place in the user's source that line `number` of the module came from, as `file:line`.
    pub(crate) fn place(&self, number: usize) -> String {
        let compiled_from = self.source_place(number).filter(|_| !self.is_the_source);
        compiled_from.unwrap_or_else(|| format!("{}:{number}", self.file.display()))
    }

    fn source_place(&self, number: usize) -> Option<String> {
        let mut location =
            self.directives(".loc").take_while(|(at, _)| *at < number).last()?.1.split_whitespace();
        let (index, line) = (location.next()?, location.next()?);
        let (_, entry) = self
            .directives(".file")
            .find(|(_, entry)| entry.split_whitespace().next() == Some(index))?;
        Some(format!("{}:{line}", self.source_folder.join(entry.split('"').nth(1)?).display()))
    }

    /// The line number and the operands of each use of a directive.
    fn directives(&self, name: &'static str) -> impl Iterator<Item = (usize, &str)> {
        (1..).zip(self.text.lines()).filter_map(move |(number, line)| {
            let (directive, operands) = line.trim_start().split_once([' ', '\t'])?;
            (directive == name).then_some((number, operands))
        })
    }
}

fn code(line: &str) -> &str {
    line.split_once("//").map_or(line, |(code, _)| code).trim()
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
        assert_eq!(ptx.place(1), "k.ptx:1");
        assert_eq!(ptx.place(4), "b c.rs:7");
        assert_eq!(Ptx { is_the_source: true, ..ptx }.place(4), "k.ptx:4");
    }
}
