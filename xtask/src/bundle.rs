//! `cargo xtask bundle`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anstream::println;
use anyhow::{Context, ensure};
use cargo_metadata::Message;
use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use sass_cases::{BarrierSuite, HungCase};
use warplock_toolchain::{Arch, Bundle, Target, Toolchain};
use xshell::{Shell, cmd};

/// The cargo target and the name in the bundle of each executable.
const PROGRAMS: [(&str, &str); 2] = [("warplock", "warplock"), ("gpu", "gpu-tests")];

/// The GPU that the tests' expectations were confirmed on.
const TESTED_GPU: &str = "sm_90";

/// Make a folder in which `run`, `bench` and the GPU tests need only the NVIDIA driver
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Then, on the machine with the GPU:
  DIR/warplock run --all
  DIR/warplock bench
  DIR/gpu-tests --ignored")]
pub(crate) struct Args {
    /// The folder. An earlier bundle in it is replaced, and other files are left alone
    dir: PathBuf,
    /// Build for this GPU, such as `sm_90` [default: the snapshot matrix, and `sm_90` for the tests]
    #[arg(long, value_name = "ARCH")]
    gpu: Vec<Arch>,
    /// Build only the files of kernels with this stem, to save time
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
}

impl Args {
    pub(crate) fn run(mut self) -> anyhow::Result<ExitCode> {
        // The tests' kernels take minutes to build for each GPU.
        let tested = if self.gpu.is_empty() { vec![TESTED_GPU.parse()?] } else { self.gpu.clone() };
        if self.gpu.is_empty() {
            self.gpu = Target::MATRIX.iter().map(|target| target.sass()).dedup().collect();
        }
        let dir = std::path::absolute(&self.dir)?;
        for (_, name) in PROGRAMS {
            let file = dir.join(name);
            ensure!(
                !file.exists() || Bundle::open(&dir).is_some(),
                "{} is not part of a bundle, and is in the way of one; move it, or name another folder",
                file.display()
            );
        }
        let bundle = Bundle::create(&dir)?;

        let shell = Shell::new()?;
        shell.change_dir(crate::root());
        let programs = build_programs(&shell)?;
        for ((_, name), program) in PROGRAMS.iter().zip(&programs) {
            let copy = dir.join(name);
            cmd!(shell, "strip -o {copy} {program}").quiet().run()?;
        }
        self.add_command_kernels(&shell, &programs[0], &dir)?;
        self.add_test_kernels(&bundle, &tested)?;
        self.add_checker_cases(&bundle, &tested)?;
        self.add_barrier_cases(&bundle)?;
        self.add_hung_cases(&bundle)?;
        println!("{} is ready for {}", self.dir.display(), self.gpu.iter().join(", "));
        Ok(ExitCode::SUCCESS)
    }

    fn add_command_kernels(
        &self,
        shell: &Shell,
        warplock: &Path,
        dir: &Path,
    ) -> anyhow::Result<()> {
        let gpus = self.gpu.iter().map(|gpu| format!("--gpu={gpu}"));
        let only = self.only.iter().map(|name| format!("--only={name}"));
        Ok(cmd!(shell, "{warplock} prebuild {dir} {gpus...} {only...}").quiet().run()?)
    }

    fn add_checker_cases(&self, bundle: &Bundle, gpus: &[Arch]) -> anyhow::Result<()> {
        if !self.wants("cases") {
            return Ok(());
        }
        let (toolchain, fixtures) = (Toolchain::new()?, sass_cases::Fixture::all());
        for fixture in fixtures.iter().filter(|fixture| !fixture.is_committed()) {
            bundle.add(&toolchain, &fixture.source(), fixture.native())?;
        }
        iproduct!(fixtures, gpus).par_bridge().try_for_each(|(fixture, &gpu)| {
            fixture
                .target(gpu)
                .map_or(Ok(()), |target| bundle.add(&toolchain, &fixture.ptx(), target))
        })?;
        Ok(())
    }

    fn add_barrier_cases(&self, bundle: &Bundle) -> anyhow::Result<()> {
        let (toolchain, target) = (Toolchain::new()?, BarrierSuite::target());
        let suites = BarrierSuite::known()
            .into_iter()
            .chain([BarrierSuite::generated(), BarrierSuite::racy().0]);
        let wanted = suites.filter(|suite| self.wants(suite.source.name())).collect_vec();
        Ok(wanted
            .par_iter()
            .try_for_each(|suite| bundle.add_with_listing(&toolchain, &suite.source, target))?)
    }

    fn add_hung_cases(&self, bundle: &Bundle) -> anyhow::Result<()> {
        let toolchain = Toolchain::new()?;
        let cases = HungCase::all().into_iter().filter(|_| self.wants("hung"));
        let mut builds = cases.unique_by(|case| case.fixture.build());
        Ok(builds
            .try_for_each(|case| bundle.add(&toolchain, &case.fixture.ptx(), case.target()))?)
    }

    fn wants(&self, stem: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|name| name == stem)
    }

    fn add_test_kernels(&self, bundle: &Bundle, gpus: &[Arch]) -> anyhow::Result<()> {
        let toolchain = Toolchain::new()?;
        let sources = gpu_tests::sources().filter(|source| self.wants(source.name()));
        let builds = iproduct!(sources, gpus.iter().unique()).flat_map(|(source, &gpu)| {
            gpu_tests::targets(source.name(), gpu).into_iter().map(move |it| (source.clone(), it))
        });
        builds.collect_vec().par_iter().try_for_each(|(source, target)| {
            let add = if source.name() == gpu_tests::RUN_AS_A_FILE {
                Bundle::add_with_listing
            } else {
                Bundle::add
            };
            let built = add(bundle, &toolchain, source, *target);
            built.with_context(|| format!("cannot build {} for {target}", source.file().display()))
        })
    }
}

/// Builds as `cargo test --workspace` does, so that the two share their work. The time is the GPU's, and
/// optimising the host would change no result.
fn build_programs(shell: &Shell) -> anyhow::Result<Vec<PathBuf>> {
    let cargo = env!("CARGO");
    let build = cmd!(
        shell,
        "{cargo} build --workspace --bin warplock --test gpu --message-format json-render-diagnostics"
    );
    // `cargo run` describes xtask's own package in these, and build scripts that watch them would run again.
    let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let own = inherited
        .filter(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"));
    let messages = own.fold(build, xshell::Cmd::env_remove).read()?;
    let built: Vec<_> = Message::parse_stream(messages.as_bytes())
        .filter_map(|message| match message {
            Ok(Message::CompilerArtifact(artifact)) => {
                Some((artifact.target.name, artifact.executable?))
            }
            _ => None,
        })
        .collect();
    let find = |(target, _): &(&str, &str)| {
        let (_, path) = built
            .iter()
            .find(|(name, _)| name == target)
            .with_context(|| format!("cargo built no `{target}`"))?;
        Ok(path.into())
    };
    PROGRAMS.iter().map(find).collect()
}
