//! The files of a recording: a [`Summary`], a [`Launches`] for each kernel, and their cubins, all in one folder.
//!
//! These are stored formats, which `docs/recording.md` describes.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{launch::Launch, text};

/// The name of the [`Summary`].
pub const SUMMARY_FILE: &str = "recording.json";
/// The name of a file while it is being written. A job that is killed can leave one behind.
pub const DRAFT_FILE: &str = ".warplock-draft";

/// What a recording holds, and what it lacks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Summary {
    /// The number of its [`Launches`] files.
    pub kernels: usize,
    /// The size of those and of the cubins.
    pub bytes: u64,
    /// Why some kernels that were launched may be missing. Each is a sentence with its remedy.
    pub gaps: BTreeSet<String>,
}

impl Summary {
    /// The cause and the remedy, if it has no kernel.
    pub fn why_empty(&self) -> Option<&str> {
        const NO_LAUNCH: &str = "no process of the job launched a kernel here, or a profiler took the recorder's place; under srun or docker, put `warplock record` after the launcher";
        (self.kernels == 0).then(|| self.gaps.first().map_or(NO_LAUNCH, String::as_str))
    }
}

/// Some launches of one kernel.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Launches {
    /// The file that has the kernel, relative to this one.
    pub code: PathBuf,
    /// Its symbol or its name.
    pub kernel: String,
    /// Chosen to differ.
    pub launches: Vec<Launch>,
    /// The latest launch before the job came to rest, which may be the one that hung, unless it is among those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<Launch>,
    /// How many launches with other arguments there were besides.
    #[serde(default)]
    pub left_out: u64,
}

impl Launches {
    /// Those that were chosen, and then the last.
    pub fn all(&self) -> impl Iterator<Item = &Launch> + Clone {
        self.launches.iter().chain(&self.last)
    }
}

/// One JSON file of a recording.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant is named after what it holds")]
pub enum Document {
    Summary(Summary),
    Launches(Box<Launches>),
}

const FORMAT_KEY: &str = "format";
const SUMMARY_FORMAT: &str = "warplock recording 1";
const LAUNCHES_FORMAT: &str = "warplock launches 1";

impl Document {
    /// Whether a file that starts like this claims to be one, of any version, or is the stub of a summary.
    pub fn is_claimed_by(name: &Path, head: &str) -> bool {
        let kinds = ["\"warplock recording ", "\"warplock launches "];
        head.trim_start().starts_with('{') && kinds.iter().any(|kind| head.contains(kind))
            || name.ends_with(SUMMARY_FILE)
                && format!("{{\"{FORMAT_KEY}\":\"{SUMMARY_FORMAT}").starts_with(head)
    }

    /// # Errors
    ///
    /// What is wrong with the file and what to do, as the rest of a sentence that starts with its name.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut fields: serde_json::Map<_, _> = serde_json::from_str(&text::decode(bytes))
            .map_err(|error| {
                format!("is cut short or is not JSON ({error}); mend it, or record the job again")
            })?;
        let format = fields.remove(FORMAT_KEY).unwrap_or_default();
        let document = match format.as_str() {
            Some(SUMMARY_FORMAT) => serde_json::from_value(fields.into()).map(Self::Summary),
            Some(LAUNCHES_FORMAT) => serde_json::from_value(fields.into()).map(Self::Launches),
            _ => {
                return Err(format!(
                    "has the format {format}, and this warplock reads \"{SUMMARY_FORMAT}\" and \"{LAUNCHES_FORMAT}\"; upgrade warplock"
                ));
            }
        };
        let document = document
            .map_err(|error| format!("is not as docs/recording.md describes ({error}); mend it"))?;
        if let Self::Launches(launches) = &document {
            if let Some((number, flaw)) =
                (1..).zip(launches.all()).find_map(|(at, it)| Some((at, it.flaw()?)))
            {
                return Err(format!("is wrong in launch {number}: {flaw}; mend it"));
            }
            launches.all().next().ok_or("has no launch; add one to its `launches`")?;
        }
        Ok(document)
    }

    /// With the format first, where [`is_claimed_by`](Self::is_claimed_by) finds it.
    ///
    /// # Errors
    ///
    /// If a path in it is not UTF-8.
    pub fn to_json(&self) -> serde_json::Result<String> {
        #[derive(Serialize)]
        struct Tagged<T> {
            format: &'static str,
            #[serde(flatten)]
            fields: T,
        }
        match self {
            Self::Summary(fields) => {
                serde_json::to_string(&Tagged { format: SUMMARY_FORMAT, fields })
            }
            Self::Launches(fields) => {
                serde_json::to_string(&Tagged { format: LAUNCHES_FORMAT, fields })
            }
        }
    }
}
