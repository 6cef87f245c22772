//! Installs pinned conda-forge packages into the cache, with no conda.

#[cfg(feature = "fetch")]
mod download;

use std::path::PathBuf;

#[cfg(feature = "fetch")]
use download::fetch;

use crate::{Result, cache::Cache};

/// One exact build of a package. It is public for the repository's own benchmark alone.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "these are the fields of a conda package record")]
pub struct Package {
    pub name: &'static str,
    pub version: &'static str,
    pub build: &'static str,
    pub platform: &'static str,
    pub bytes: u64,
    pub sha256: &'static str,
}

/// The cache's folder `name`, with `packages` unpacked into it. `terms` is shown when they are fetched.
pub(crate) fn install(
    cache: &Cache,
    name: &str,
    packages: &[Package],
    terms: &str,
) -> Result<PathBuf> {
    cache.folder("tools", &folder_name(name, packages), |folder| {
        if cfg!(feature = "fetch") {
            eprintln!("Fetching {name} into {}, once. {terms}", cache.root().display());
        }
        packages.iter().try_for_each(|package| fetch(package, folder))
    })
}

/// The folder that [`install`] would return, if it has nothing left to fetch.
pub(crate) fn installed(cache: &Cache, name: &str, packages: &[Package]) -> Option<PathBuf> {
    let name = folder_name(name, packages);
    cache.has_folder("tools", &name).then(|| cache.path("tools", &name))
}

fn folder_name(name: &str, packages: &[Package]) -> String {
    format!("{name}-{}", &packages.iter().map(|package| &package.sha256[..4]).collect::<String>())
}

#[cfg(not(feature = "fetch"))]
fn fetch(package: &Package, _folder: &std::path::Path) -> Result<()> {
    Err(crate::Error::NotFetched(package.name))
}
