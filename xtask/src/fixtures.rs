//! `cargo xtask fixtures`.

use std::{collections::HashMap, process::ExitCode};

use anstream::println;
use anyhow::{Context, Result};
use fs_err as fs;
use rayon::prelude::*;
use sass_cases::Fixture;
use warplock_toolchain::Toolchain;

/// Compile the checker's cases to the PTX that its tests read. This needs g++ and pip, and fetches nvcc and Triton
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Only these builds, such as `spins` [default: all]
    builds: Vec<String>,
}

impl Args {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let mut fixtures = Fixture::every();
        for name in &self.builds {
            let is_known = fixtures.iter().any(|fixture| fixture.build() == name);
            anyhow::ensure!(
                is_known,
                "no build `{name}`; see the first column of the tables in sass-cases"
            );
        }
        fixtures.retain(|each| {
            each.is_committed()
                && (self.builds.is_empty() || self.builds.iter().any(|name| name == each.build()))
        });

        let toolchain = Toolchain::new()?;
        let compiled = fixtures.par_iter().map(|fixture| {
            let name = fixture.file_name();
            let ptx =
                compile(fixture, &toolchain).with_context(|| format!("cannot make {name}"))?;
            Ok((name, ptx))
        });
        let compiled = compiled.collect::<Result<HashMap<_, _>>>()?;
        for fixture in &fixtures {
            let (name, oldest) = (fixture.file_name(), fixture.oldest().file_name());
            let ptx = &compiled[&name];
            let is_implied = name != oldest && *ptx == fixture.retarget(&compiled[&oldest]);
            let wanted = (!is_implied).then_some(ptx);
            let file = crate::root().join("sass-cases/ptx").join(&name);
            if fs::read_to_string(&file).ok().as_ref() != wanted {
                wanted.map_or_else(|| fs::remove_file(&file), |ptx| fs::write(&file, ptx))?;
                println!("{name} has changed: confirm its cases on a GPU");
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn compile(fixture: &Fixture, toolchain: &Toolchain) -> Result<String> {
    let Some(script) = fixture.script() else {
        return Ok(fixture.tidy(toolchain.compile(&fixture.source(), fixture.native())?.text()));
    };
    let cache = crate::root().join("target/triton-cache");
    Ok(fixture.tidy(&crate::triton::run(&format!("sass-cases/kernels/{script}"), &[], &cache)?))
}
