//! `cargo xtask dumps`.

use std::{ops::Range, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use fs_err as fs;
use itertools::Itertools;
use object::{Object, ObjectSection};
use sass_cases::HungCase;
use warplock_sass::CoreDump;

const COMPRESSION: i32 = 19;

/// Make fixtures of the core dumps that the GPU test `why` keeps in the folder `WARPLOCK_TEST_DUMPS`
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// That folder
    folder: PathBuf,
}

impl Args {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let cases = HungCase::all();
        for file in fs::read_dir(&self.folder)? {
            let file = file?;
            let name = file.file_name().to_string_lossy().into_owned();
            if cases.iter().any(|case| case.kernel == name && !case.is_kept()) {
                continue;
            }
            let mut dump = fs::read(file.path())?;
            let foreign =
                drivers_own(&dump).with_context(|| format!("cannot read the dump {name}"))?;
            foreign.into_iter().for_each(|range| dump[range].fill(0));
            let fixture = crate::root().join(format!("sass-cases/dumps/{name}.nvcudmp.zst"));
            fs::write(fixture, zstd::encode_all(&dump[..], COMPRESSION)?)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The cubins that no running kernel is in, and the memory that no argument points into.
fn drivers_own(dump: &[u8]) -> Result<Vec<Range<usize>>> {
    let (file, grids) = (object::File::parse(dump)?, CoreDump::parse(dump)?.grids);
    let named = |prefix| {
        file.sections().filter(move |it| it.name().is_ok_and(|name| name.starts_with(prefix)))
    };
    let arguments =
        named(".cudbg.param").flat_map(|it| it.data().unwrap_or_default().as_chunks().0);
    let pointers = arguments.copied().map(u64::from_le_bytes).collect_vec();
    let memory = named(".cudbg.global").filter(|piece| {
        !pointers
            .iter()
            .any(|pointer| (piece.address()..piece.address() + piece.size()).contains(pointer))
    });
    let cubins = named(".cudbg.elfimg").chain(named(".cudbg.relfimg")).filter(|cubin| {
        let cubin = cubin.data().and_then(object::File::parse);
        !cubin
            .is_ok_and(|cubin| grids.iter().any(|grid| cubin.symbol_by_name(grid.symbol).is_some()))
    });
    let ranges = memory.chain(cubins).filter_map(|section| section.file_range());
    Ok(ranges.map(|(start, size)| start as usize..(start + size) as usize).collect())
}
