//! What a build read, from the dep-info files of rustc and cargo.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use cargo_metadata::Message;
use fs_err as fs;

use crate::Result;

/// The files and the environment variables that some code was built from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inputs {
    pub(crate) files: BTreeSet<PathBuf>,
    pub(crate) variables: BTreeSet<String>,
}

impl Inputs {
    pub(super) fn read(dep_info: &Path) -> Result<Self> {
        Ok(Self::parse(&fs::read_to_string(dep_info)?))
    }

    /// Dep-info is a makefile. Every rule has the same prerequisites, and a comment names each variable.
    fn parse(dep_info: &str) -> Self {
        let (_, files) =
            dep_info.lines().find_map(|line| line.split_once(": ")).unwrap_or_default();
        let files = files.replace("\\ ", "\0");
        let variables =
            dep_info.lines().filter_map(|line| line.strip_prefix("# env-dep:")?.split('=').next());
        Self {
            files: files.split_terminator(' ').map(|file| file.replace('\0', " ").into()).collect(),
            variables: variables.map(String::from).collect(),
        }
    }

    /// The inputs of the run of cargo that printed `messages`. The lock file stands for the packages that
    /// come from a registry or from git.
    pub(super) fn of_cargo(messages: &str, workspace: &Path) -> Result<Self> {
        let mut inputs = Self::default();
        inputs.files.extend(["Cargo.toml", "Cargo.lock"].map(|file| workspace.join(file)));
        let artifacts = messages.lines().filter_map(|line| match serde_json::from_str(line) {
            Ok(Message::CompilerArtifact(artifact)) => Some(artifact),
            _ => None,
        });
        let mut archive = None;
        for artifact in artifacts.filter(|artifact| artifact.package_id.repr.starts_with("path+")) {
            inputs.files.insert(artifact.manifest_path.into());
            archive = artifact.filenames.into_iter().next();
        }
        let Some(archive) = archive else { return Ok(inputs) };

        // Cargo's own list has the files of every local package, and only rustc's have the variables.
        inputs.files.extend(Self::read(archive.with_extension("d").as_ref())?.files);
        for entry in fs::read_dir(archive.with_file_name("deps"))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "d") {
                inputs.variables.extend(Self::read(&path)?.variables);
            }
        }
        Ok(inputs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_with_spaces_and_variables_with_or_without_a_value_are_read() {
        let inputs = Inputs::parse(
            "out/k.d: a\\ b.rs c.rs\n\na\\ b.rs:\nc.rs:\n\n# env-dep:SET=1: 2\n# env-dep:UNSET\n",
        );
        assert_eq!(inputs.files, ["a b.rs", "c.rs"].map(PathBuf::from).into());
        assert_eq!(inputs.variables, ["SET", "UNSET"].map(String::from).into());
    }
}
