//! Gives the code that was found the launches that recordings and hand-written files have for it.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use warplock_formats::recording::{Document, Launches, Summary};

use super::{Contents, Input};
use crate::Error;

/// No recorded kernel comes near it.
pub(super) const MAX_DOCUMENT_BYTES: u64 = 64 << 20;

/// The launches of the kernels in one input. Its other kernels are not reviewed.
#[derive(Debug, Default)]
pub(crate) struct Recorded {
    /// Each with the file that it came from.
    pub(crate) kernels: Vec<(PathBuf, Launches)>,
    /// The code of the kernels that they overlap, by the names that they have for it.
    pub(crate) previous: HashMap<PathBuf, Input>,
}

/// A file of a recording that a search has come to.
#[derive(Debug)]
pub(super) struct Found {
    pub(super) file: PathBuf,
    pub(super) is_on_disk: bool,
    pub(super) document: Document,
}

pub(super) fn attach(contents: &mut Contents, documents: Vec<Found>) {
    let files_in = |folder: Option<&Path>| {
        let is_there = |it: &&Found| {
            it.file.parent() == folder && matches!(it.document, Document::Launches(_))
        };
        documents.iter().filter(is_there).count()
    };
    let mut folders = Vec::new();
    for Found { file, document, .. } in &documents {
        if let Document::Summary(summary) = document {
            let folder = file.parent().unwrap_or(file);
            folders.push(folder.to_owned());
            account_for(contents, folder, summary, files_in(file.parent()));
        }
    }

    let found: HashMap<_, _> =
        contents.inputs.iter().map(|it| (it.file.clone(), it.clone())).collect();
    let mut by_code = indexmap::IndexMap::<PathBuf, (Input, Recorded)>::new();
    for Found { file, is_on_disk, document } in documents {
        let Document::Launches(launches) = document else { continue };
        let open = |name: &Path| {
            let path = file.with_file_name(name);
            match found.get(&path) {
                Some(input) => Ok(input.clone()),
                None if is_on_disk && path.exists() => Input::open(path),
                None => Err(bad(
                    &file,
                    format!(
                        "names {}, which is missing; copy the whole folder, or mend `code`",
                        name.display()
                    ),
                )),
            }
        };
        let code = match open(&launches.code) {
            Ok(code) => code,
            Err(error) => {
                contents.errors.push(error);
                continue;
            }
        };
        let (_, recorded) = by_code.entry(code.file.clone()).or_insert((code, Recorded::default()));
        let previous = launches.all().filter_map(|launch| launch.previous.as_ref());
        recorded
            .previous
            .extend(previous.filter_map(|it| Some((it.code.clone(), open(&it.code).ok()?))));
        recorded.kernels.push((file, *launches));
    }

    // A job that was killed can leave a cubin whose launch was not written yet.
    let is_of_recording = |file: &Path| {
        by_code.contains_key(file) || folders.iter().any(|it| file.parent() == Some(it))
    };
    contents.inputs.retain(|input| !is_of_recording(&input.file));
    contents.sources.retain(|source| !by_code.contains_key(source));
    let with_launches =
        |(code, recorded)| Input { recorded: Some(Arc::new(recorded)), is_found: true, ..code };
    contents.inputs.extend(by_code.into_values().map(with_launches));
}

/// What a recording lacks is an error or is `unknown`, so that it never passes as if it were whole.
fn account_for(contents: &mut Contents, folder: &Path, summary: &Summary, files: usize) {
    let is_in_folder = |error: &Error| matches!(error, Error::BadRecording { file, .. } if file.parent() == Some(folder));
    if let Some(reason) = summary.why_empty().filter(|_| files == 0) {
        contents.errors.push(bad(folder, format!("is an empty recording: {reason}")));
    } else if files < summary.kernels && !contents.errors.iter().any(is_in_folder) {
        let reason = format!(
            "has {files} of the {} kernels that were recorded; name or copy the whole folder",
            summary.kernels
        );
        contents.errors.push(bad(folder, reason));
    } else {
        let gaps = summary.gaps.iter().map(|gap| super::Kind::Unread {
            what: "kernels that were not recorded",
            reason: gap.clone(),
        });
        // Apart from the folder's files, which are taken for code that was not launched.
        contents.inputs.extend(
            gaps.map(|kind| Input { is_found: true, ..Input::new(kind, folder.to_owned()) }),
        );
    }
}

pub(super) fn bad(file: &Path, reason: String) -> Error {
    Error::BadRecording { file: file.to_owned(), reason }
}
