//! Errors that LLVM and ptxas find after rustc is done, laid out as rustc's are.

use std::path::PathBuf;

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Renderer, Snippet};

use crate::Source;

/// A place in the user's source. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub(crate) file: PathBuf,
    pub(crate) line: usize,
    pub(crate) column: usize,
    /// Bytes to underline, or `None` for the rest of the line.
    pub(crate) length: Option<usize>,
}

impl Place {
    /// The text of its file. `source` may exist in memory alone.
    pub(crate) fn read(&self, source: Option<&Source>) -> Option<String> {
        match source.filter(|source| source.file() == self.file) {
            Some(source) => Some(source.text().to_owned()),
            None => warplock_formats::text::read(&self.file).ok(),
        }
    }
}

/// One mistake.
#[derive(Debug)]
pub(crate) struct Diagnostic {
    pub(crate) title: String,
    pub(crate) place: Option<Place>,
    pub(crate) notes: Vec<String>,
    pub(crate) help: String,
}

impl Diagnostic {
    pub(crate) fn render(&self, source: Option<&Source>) -> String {
        let excerpt = self.place.as_ref().map(|place| excerpt(place, source));
        let notes = self.notes.iter().map(|note| Level::NOTE.message(note));
        let help = [Level::HELP.message(&self.help)];
        let group = Level::ERROR.primary_title(&self.title).elements(excerpt);
        Renderer::plain().render(&[group.elements(notes.chain(help))])
    }
}

fn excerpt(place: &Place, source: Option<&Source>) -> Element<'static> {
    let path = place.file.display().to_string();
    let text = place.read(source).unwrap_or_default();
    let Some(line) = text.lines().nth(place.line.saturating_sub(1)).map(str::trim_end) else {
        return Origin::path(path).line(place.line).into();
    };
    let indent = line.len() - line.trim_start().len();
    let start = line.floor_char_boundary(place.column.saturating_sub(1).max(indent));
    let end = place.length.map_or(line.len(), |length| line.ceil_char_boundary(start + length));
    let snippet = Snippet::source(line.to_owned()).line_start(place.line).path(path);
    snippet.annotation(AnnotationKind::Primary.span(start..end)).into()
}
