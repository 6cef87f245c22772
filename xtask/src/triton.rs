//! Runs scripts that compile Triton kernels, which needs no GPU.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

/// What a script of the repository prints. Triton is fetched the first time.
pub(crate) fn run(script: &str, arguments: &[&Path], cache: &Path) -> Result<String> {
    let (shell, packages) = (Shell::new()?, crate::root().join("target/corpus/triton"));
    if !packages.exists() {
        cmd!(
            shell,
            "python3 -m pip install --quiet --only-binary :all: --target {packages} triton==3.9.0"
        )
        .run()?;
    }
    let script = crate::root().join(script);
    let command = cmd!(shell, "python3 {script} {arguments...}");
    let command = command.env("PYTHONPATH", packages).env("PYTHONDONTWRITEBYTECODE", "1");
    Ok(command.env("TRITON_CACHE_DIR", cache).read()?)
}
