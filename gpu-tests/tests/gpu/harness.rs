//! Loads a test's kernels, and gives it the GPU to itself.

use std::{
    collections::HashMap,
    env,
    process::{self, Command},
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use itertools::Itertools;
use warplock_gpu::{Dim, Gpu, Kernel, Launch, Module};
use warplock_toolchain::{Ptx, Source, Target, Toolchain};

pub(crate) const DEADLINE: Duration = Duration::from_secs(20);

/// Tells a child of [`in_own_process`] which target it is for.
const CHILD_TARGET: &str = "WARPLOCK_TEST_TARGET";

/// The GPU, with one file of `kernels/` loaded for one target.
pub(crate) struct Rig {
    pub(crate) gpu: Gpu,
    pub(crate) target: Target,
    pub(crate) ptx: Ptx,
    pub(crate) module: Module,
    kernels: HashMap<String, Kernel>,
}

impl Rig {
    fn load(gpu: &Gpu, file: &str, target: Target) -> Self {
        println!("{file} on {target}");
        let toolchain = Toolchain::new().unwrap();
        let ptx =
            toolchain.compile(&source(file), target).unwrap_or_else(|error| panic!("{error}"));
        let module = gpu.load(&toolchain.assemble(&ptx, target).unwrap().read().unwrap()).unwrap();
        let kernels = warplock_sass::PtxModule::parse(ptx.text())
            .kernels()
            .map(|name| (name.to_owned(), module.kernel(name).unwrap()))
            .collect();
        Self { gpu: gpu.clone(), target, ptx, module, kernels }
    }

    pub(crate) fn kernel(&self, name: &str) -> &Kernel {
        self.kernels.get(name).unwrap_or_else(|| panic!("no kernel `{name}` on {}", self.target))
    }

    /// A launch with a deadline.
    pub(crate) fn launch(
        &self,
        kernel: &str,
        grid: impl Into<Dim>,
        block: impl Into<Dim>,
    ) -> Launch<'_> {
        self.kernel(kernel).launch(grid, block).deadline(DEADLINE)
    }
}

/// The file of `kernels/` with this stem.
pub(crate) fn source(file: &str) -> Source {
    gpu_tests::sources()
        .find(|source| source.name() == file)
        .unwrap_or_else(|| panic!("no kernels/{file}.rs"))
}

/// The GPU, which other tests wait for until this is dropped.
pub(crate) fn gpu() -> MutexGuard<'static, Gpu> {
    static GPU: LazyLock<Mutex<Gpu>> = LazyLock::new(|| Mutex::new(Gpu::open().unwrap()));
    GPU.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The native and the legacy target.
pub(crate) fn targets(gpu: &Gpu) -> [Target; 2] {
    let arch = format!("sm_{}", gpu.architecture()).parse().unwrap();
    [Target::native(arch), Target::legacy(arch)]
}

/// Runs `test` on each of the file's [targets](gpu_tests::targets).
pub(crate) fn on_each_target(file: &str, mut test: impl FnMut(&Rig)) {
    let gpu = gpu();
    let [native, _] = targets(&gpu);
    let targets = gpu_tests::targets(file, native.sass());
    assert!(!targets.is_empty(), "kernels/{file}.rs needs a later GPU than {native}");
    for target in targets {
        test(&Rig::load(&gpu, file, target));
    }
}

/// Runs `test` on the native target alone, for kernels that a legacy one cannot express.
pub(crate) fn on_native_target(file: &str, test: impl FnOnce(&Rig)) {
    let gpu = gpu();
    let [native, _] = targets(&gpu);
    test(&Rig::load(&gpu, file, native));
}

/// As [`on_each_target`], but in a process for each, and returns all that they printed.
///
/// This is for a kernel that traps, prints or needs a heap of its own. The child runs the calling test
/// again from its start, so call this once, and first.
pub(crate) fn in_own_process(file: &str, test: impl FnOnce(&Rig)) -> Vec<String> {
    let gpu = gpu();
    if let Ok(target) = env::var(CHILD_TARGET) {
        test(&Rig::load(&gpu, file, target.parse().unwrap()));
        process::exit(0);
    }
    let in_child = |target: Target| {
        let output = Command::new(env::current_exe().unwrap())
            .args(["--ignored", "--nocapture", "--exact", thread::current().name().unwrap()])
            .env(CHILD_TARGET, target.to_string())
            .output()
            .unwrap();
        let printed = [&output.stdout, &output.stderr]
            .map(|bytes| String::from_utf8_lossy(bytes))
            .iter()
            .join("");
        assert!(
            output.status.success() && printed.contains(&format!("{file} on {target}")),
            "{printed}"
        );
        printed
    };
    targets(&gpu).map(in_child).into()
}

/// The `warplock` command: beside this executable in a bundle, and a folder up in cargo's.
pub(crate) fn warplock() -> Command {
    let executable = env::current_exe().unwrap();
    let mut places = executable.ancestors().skip(1).take(2).map(|folder| folder.join("warplock"));
    Command::new(
        places
            .find(|place| place.is_file())
            .expect("`cargo build --bin warplock` makes the command"),
    )
}

/// The same, with the disassemblers of the machine's own toolkit, which a bundle lacks.
pub(crate) fn warplock_with_toolkit() -> Command {
    let mut command = warplock();
    command.envs(env::var_os("CUDA_HOME").map(|home| ("WARPLOCK_CUDA", home)));
    command
}
