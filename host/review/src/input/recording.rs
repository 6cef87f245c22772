//! Gives the code that was found the launches that recordings and hand-written files have for it.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use itertools::Itertools;
use warplock_formats::recording::{Document, Launches, SUMMARY_FILE, Summary};

use super::{Contents, Input, Kind};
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
    let (mut summaries, mut files) = (Vec::new(), Vec::new());
    for Found { file, is_on_disk, document } in documents {
        match document {
            Document::Summary(summary) => summaries.push((folder_of(&file).to_owned(), summary)),
            Document::Launches(launches) => files.push((file, is_on_disk, *launches)),
        }
    }
    let counts = files.iter().counts_by(|(file, ..)| folder_of(file).to_owned());
    let launched = with_launches(contents, files);
    let unreadable =
        contents.errors.iter().filter_map(file_of).filter(|it| it.ends_with(SUMMARY_FILE));
    let mut folders = unreadable.map(|file| folder_of(file).to_owned()).collect_vec();
    folders.extend(summaries.iter().map(|(folder, _)| folder.clone()));

    // A job that was killed can leave a cubin whose launch was not written yet.
    let is_launched = |file: &Path| launched.iter().any(|input| input.file == file);
    contents.inputs.retain(|it| {
        !is_launched(&it.file) && !folders.iter().any(|folder| folder_of(&it.file) == folder)
    });
    contents.sources.retain(|source| !is_launched(source));
    contents.inputs.extend(launched);
    for (folder, summary) in &summaries {
        account_for(contents, folder, summary, counts.get(folder).copied().unwrap_or_default());
    }
    folders.iter().for_each(|folder| refuse_if_damaged(contents, folder));
}

/// The code that the files name, each with its launches.
fn with_launches(contents: &mut Contents, files: Vec<(PathBuf, bool, Launches)>) -> Vec<Input> {
    let found: HashMap<_, _> =
        contents.inputs.iter().map(|it| (it.file.clone(), it.clone())).collect();
    let mut by_code = indexmap::IndexMap::<PathBuf, (Input, Recorded)>::new();
    for (file, is_on_disk, launches) in files {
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
        recorded.kernels.push((file, launches));
    }
    let input =
        |(code, recorded)| Input { recorded: Some(Arc::new(recorded)), is_found: true, ..code };
    by_code.into_values().map(input).collect()
}

/// What a recording lacks is an error or is `unknown`, so that it never passes as if it were whole.
fn account_for(contents: &mut Contents, folder: &Path, summary: &Summary, files: usize) {
    if let Some(reason) = summary.why_empty().filter(|_| files == 0) {
        contents.errors.push(bad(folder, format!("is an empty recording: {reason}")));
    } else if files < summary.kernels {
        let reason = format!(
            "has {files} of the {} kernels that were recorded; name or copy the whole folder",
            summary.kernels
        );
        contents.errors.push(bad(folder, reason));
    } else {
        let gaps = summary.gaps.iter().map(|gap| Kind::Unread {
            what: "kernels that were not recorded",
            reason: gap.clone(),
        });
        contents.inputs.extend(
            gaps.map(|kind| Input {
                is_found: true,
                ..Input::new(kind, folder.join(SUMMARY_FILE))
            }),
        );
    }
}

/// The first error stands for the whole recording, since what cut one file has mostly cut the rest.
fn refuse_if_damaged(contents: &mut Contents, folder: &Path) {
    let is_inside = |file: &Path| file == folder || folder_of(file) == folder;
    let first = contents
        .errors
        .extract_if(.., |error| file_of(error).is_some_and(is_inside))
        .reduce(|first, _| first);
    contents.inputs.retain(|input| first.is_none() || !is_inside(&input.file));
    contents.errors.extend(first);
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

/// For the errors that a file of a recording can have.
fn file_of(error: &Error) -> Option<&Path> {
    match error {
        Error::BadRecording { file, .. } | Error::Damaged { file, .. } | Error::Empty(file) => {
            Some(file)
        }
        _ => None,
    }
}

pub(super) fn bad(file: &Path, reason: String) -> Error {
    Error::BadRecording { file: file.to_owned(), reason }
}
