//! Where the page is saved.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
    str::FromStr,
};

use fs_err as fs;
use warplock_toolchain::files;

use crate::report::Report;

/// Tells a report from a page of the user's.
pub(super) const SIGNATURE: &str = r#"<meta name="generator" content="warplock">"#;

/// A path that the HTML report can be saved to with no loss: a new file, an empty one or an earlier page.
///
/// It is checked as it is parsed, before the work of a review. No input passes, nor a file that one includes.
#[derive(Clone, Debug)]
pub struct HtmlFile(PathBuf);

impl HtmlFile {
    /// Saves the page.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn write(&self, report: Report<'_>) -> io::Result<()> {
        files::replace(&self.0, super::html(report))
    }
}

impl FromStr for HtmlFile {
    type Err = io::Error;

    fn from_str(name: &str) -> io::Result<Self> {
        let path = std::path::absolute(name)?;
        let fault = if path.is_dir() || name.ends_with('/') {
            "it is a folder; name a file, such as report.html"
        } else if !path.parent().is_some_and(Path::is_dir) {
            "its folder does not exist; create that first"
        } else if path.is_file() && !is_empty_or_a_report(&path)? {
            "it exists and is not an earlier report, so it is kept; name another file, such as report.html"
        } else {
            return Ok(Self(name.into()));
        };
        Err(io::Error::other(fault))
    }
}

fn is_empty_or_a_report(path: &Path) -> io::Result<bool> {
    let mut head = Vec::new();
    fs::File::open(path)?.take(256).read_to_end(&mut head)?;
    Ok(head.is_empty() || String::from_utf8_lossy(&head).contains(SIGNATURE))
}
