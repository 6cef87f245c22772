//! Large inputs as they come from PyPI: NCCL's library, a Triton cache and FlashInfer's wheel.
#![expect(clippy::doc_markdown, reason = "these are the projects' names")]

use std::path::Path;

use anstream::println;
use anyhow::Result;
use itertools::Itertools;
use xshell::{Shell, cmd};

use super::{Report, pipelines, tally, usage::Usage};

/// A kernel in NCCL's cubin of 106 MB, and a few in FlashInfer's wheel. All of that wheel would take hours.
const NCCL_KERNEL: &str = "ncclDevKernel_AllReduce_f32_RING";
const NCCL_CALLEE: &str = "ncclDevFunc_AllReduce_Sum_f32_RING_LL";
const FLASHINFER_KERNELS: &str = "gemm_Bfloat16_E4m3E4m3_Fp32_t128x8x*";

pub(super) fn measure(warplock: &Path) -> Result<()> {
    let (shell, folder) = (Shell::new()?, crate::root().join("target/corpus"));
    let (wheel, member) =
        (pipelines::wheel(&folder, "nvidia_nccl_cu12", "2.32.7")?, "nvidia/nccl/lib/libnccl.so.2");
    cmd!(shell, "unzip -qn {wheel} {member} -d {folder}").run()?;
    pipelines::triton(&folder)?;
    let (nccl, flashinfer) = (folder.join(member), pipelines::flashinfer_wheel(&folder)?);

    for (input, arguments, status) in [
        (&nccl, &["check", "--target=sm_90", "--kernel", NCCL_KERNEL][..], 0),
        (&nccl, &["check", "--target=sm_90", "--kernel=*_Generic", "--callee", NCCL_CALLEE], 0),
        (&nccl, &["check", "--target=sm_90", "--kernel", "absent"], 2),
        (&nccl, &["check", "--kernel", "absent"], 2),
        (&nccl, &["check", "--target=sm_90"], 0),
        (&folder.join(pipelines::TRITON_CACHE), &["check"], 0),
        (&flashinfer, &["list"], 0),
        (&flashinfer, &["check", "--kernel", FLASHINFER_KERNELS], 0),
    ] {
        let command = cmd!(shell, "{warplock} {arguments...} {input} --format=json");
        let allowance = (arguments[0] == "check").then_some("--allow=unknown");
        let usage = Usage::ending_with(&[status], command.args(allowance))?;
        let result = match serde_json::from_str(&usage.stdout) {
            Ok(Report { kernels }) if !kernels.is_empty() => tally(&kernels),
            _ => format!("{} kernels", usage.stdout.matches("\"symbol\"").count()),
        };
        let file = input.file_name().unwrap_or_default().display();
        println!("{} {file}: {result}; {usage}", arguments.iter().format(" "));
    }
    Ok(())
}
