//! `check` beside the disassembler, and on kernels of growing length.

use std::{path::Path, process::Command};

use anstream::println;
use anyhow::{Context, Result};
use fs_err as fs;
use warplock_toolchain::{Cubin, Source, Target, Toolchain, Wanted};

use super::usage::Usage;

const RUNS: usize = 3;
/// A cubin of this size takes nvdisasm a few seconds.
const MOST_CUBIN_BYTES: u64 = 2 << 20;

/// Times both on the largest cubin of `library` for `target` that is not too large.
pub(super) fn beside_nvdisasm(
    warplock: &Path,
    toolchain: &Toolchain,
    library: &Path,
    target: Target,
) -> Result<()> {
    let embedded = toolchain.extract(library, Wanted::default())?;
    let ending = format!(".{}.cubin", target.sass());
    let cubins = embedded
        .cubins()
        .iter()
        .map(Cubin::path)
        .filter(|file| file.to_string_lossy().ends_with(&ending));
    let sized = cubins.filter_map(|file| Some((file.metadata().ok()?.len(), file)));
    let (bytes, cubin) = sized
        .filter(|(bytes, _)| *bytes <= MOST_CUBIN_BYTES)
        .max()
        .with_context(|| format!("no cubin for {target}"))?;

    let [_, nvdisasm, _] = toolchain.cuda_tools()?;
    let nvdisasm = nvdisasm.path().context("nvdisasm has not been fetched")?;
    let label = format!("check / nvdisasm, {} kB for {target}", bytes / 1000);
    compare(&label, [(warplock, "check", cubin), (nvdisasm, "--print-code", cubin)])
}

/// Times `check` on kernels with many times the code of others, as cubins and as saved listings.
pub(super) fn growth(
    warplock: &Path,
    toolchain: &Toolchain,
    target: Target,
    scratch: &Path,
) -> Result<()> {
    let build = |source: Source| -> Result<_> {
        let cubin = toolchain.build(&source, target)?;
        let listing = scratch.join(format!("{}.sass", source.name()));
        fs::write(&listing, toolchain.disassemble(&cubin)?)?;
        Ok([cubin.path().to_owned(), listing])
    };
    for (what, long, short) in [
        ("500 / 50 critical sections", long_kernel(500), long_kernel(50)),
        ("16384 / 2048 calls", call_tree(14), call_tree(11)),
    ] {
        let (long, short) = (build(long)?, build(short)?);
        for (index, form) in ["cubin", "listing"].into_iter().enumerate() {
            let label = format!("{what}, {form} for {target}");
            compare(
                &label,
                [(warplock, "check", &long[index]), (warplock, "check", &short[index])],
            )?;
        }
    }
    Ok(())
}

/// Every section has a wait, a branch and a release, so that each rule has work that grows with the kernel.
fn long_kernel(sections: usize) -> Source {
    let section = |index| {
        format!(
            "while (atomicCAS(w + {index}, 0, 1)) {{}} __threadfence();
         if (out[{index}] > n) atomicAdd(out, 1); else out[{index}] += n;
         __threadfence(); atomicExch(w + {index}, 0);\n"
        )
    };
    let body: String = (0..sections).map(section).collect();
    Source::cuda(
        format!("long{sections}"),
        format!("__global__ void k(int *w, int *out, int n) {{ if (threadIdx.x) return; {body} }}"),
    )
}

/// Each function calls the one below it twice, and the last takes a lock.
fn call_tree(levels: usize) -> Source {
    let function = |level: usize| {
        let body = match level.checked_sub(1) {
            Some(below) => format!("f{below}(w, out); out[{level}]++; f{below}(w, out + 1);"),
            None => "while (atomicCAS(w, 0, 1)) {} __threadfence(); ++*out; __syncthreads();
                __threadfence(); atomicExch(w, 0);"
                .to_owned(),
        };
        format!("__device__ __noinline__ void f{level}(int *w, int *out) {{ {body} }}\n")
    };
    let functions: String = (0..=levels).map(function).collect();
    let kernel = format!("__global__ void k(int *w, int *out) {{ f{levels}(w, out); }}");
    Source::cuda(format!("tree{levels}"), functions + &kernel)
}

/// Prints the ratio of two commands' best times. They take turns, so that noise falls on both alike.
pub(super) fn compare(label: &str, commands: [(&Path, &str, &Path); 2]) -> Result<()> {
    let (mut wall, mut cpu) = ([f64::INFINITY; 2], [f64::INFINITY; 2]);
    for (index, (program, mode, file)) in commands.iter().enumerate().cycle().take(2 * RUNS) {
        let mut command = Command::new(program);
        command.arg(mode).arg(file);
        let usage = Usage::of(command)?;
        wall[index] = wall[index].min(usage.seconds);
        cpu[index] = cpu[index].min(usage.cpu_seconds);
    }
    let ratio = |[a, b]: [f64; 2]| format!("{a:.2} s / {b:.2} s = {:.2}", a / b);
    println!("{label}: wall {}, CPU {}", ratio(wall), ratio(cpu));
    Ok(())
}
