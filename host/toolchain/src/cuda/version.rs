//! The oldest PTX version that a module can have. A driver refuses PTX of a version newer than its own.

use fs_err as fs;
use warplock_formats::ptx::with_version;
use xshell::cmd;

use super::{Cuda, Program, ptxas::INPUT};
use crate::{Arch, Error, Ptx, Result, cache, files, process};

/// Versions are in tenths: 78 is 7.8.
fn introducing(arch: Arch) -> u32 {
    match arch.to_string().trim_start_matches("sm_") {
        "88" | "110" | "110a" | "110f" => 90,
        name if name.ends_with('f') || matches!(arch.number(), 103 | 121) => 88,
        "90a" => 80,
        _ => match arch.number() {
            120.. => 87,
            100.. => 86,
            89.. => 78,
            87.. => 74,
            86.. => 71,
            80.. => 70,
            75.. => 63,
            72.. => 61,
            // The first with `.sync` on votes and shuffles, and the oldest that LLVM writes.
            _ => 60,
        },
    }
}

/// The version that LLVM may use every instruction of.
pub(crate) fn for_llvm(arch: Arch) -> u32 {
    introducing(arch).max(87)
}

/// ptxas 12.9 takes these in any version, but no older one does.
const UNCHECKED: [(&str, u32); 2] = [("fence.acquire", 86), ("fence.release", 86)];

impl Cuda {
    /// Gives `ptx` the oldest version that has its target and all its instructions.
    pub(crate) fn lower_version(&self, ptx: &mut Ptx) -> Result<()> {
        let arch = ptx.arch()?;
        let unchecked = UNCHECKED.iter().filter(|(opcode, _)| ptx.text().contains(opcode));
        let oldest = unchecked.map(|&(_, version)| version).fold(introducing(arch), u32::max);
        let key = cache::key([&ptx.key(), &oldest.to_string(), self.version(Program::Ptxas)?]);
        let file = self.cache.file("code", &format!("{key}.version"), |file| {
            Ok(fs::write(file, self.version_needed(ptx, arch, oldest)?.to_string())?)
        })?;
        ptx.text = with_version(
            ptx.text(),
            fs::read_to_string(file)?.parse().map_err(std::io::Error::other)?,
        );
        Ok(())
    }

    /// ptxas names the version that each instruction needs. For a virtual architecture it only parses.
    fn version_needed(&self, ptx: &Ptx, arch: Arch, version: u32) -> Result<u32> {
        let scratch = files::scratch_folder()?;
        let input = scratch.path().join(INPUT);
        fs::write(&input, with_version(ptx.text(), version)).map_err(Error::NoScratchSpace)?;
        let (ptxas, arch_name) = (self.path(Program::Ptxas)?, arch.compute());
        let shell = process::shell()?;
        shell.change_dir(scratch.path());
        let finished =
            process::run(cmd!(shell, "{ptxas} --compile-only -arch {arch_name} {input}"))?;

        let named = finished.stderr.split("requires PTX ISA .version ").skip(1);
        let needed = named.filter_map(|it| it.split(' ').next()?.replace('.', "").parse().ok());
        match needed.max() {
            Some(needed) if needed > version => self.version_needed(ptx, arch, needed),
            _ if finished.status.success() => Ok(version),
            // A mistake, which assembling will report.
            _ => Ok(version.max(for_llvm(arch))),
        }
    }
}
