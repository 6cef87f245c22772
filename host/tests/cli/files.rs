//! `fixtures/locks.ptx`, which nvcc made of `locks.cu` with no `-arch`, in every form that users have it in.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use fs_err as fs;
use tempfile::TempDir;
use warplock_toolchain::{Source, Toolchain};

pub(crate) fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// A folder, with a space in its name, that has `locks.ptx` and `locks.cubin` for `compute_52:sm_75`.
pub(crate) struct Files {
    folder: TempDir,
    tools: PathBuf,
}

impl Files {
    pub(crate) fn new() -> Self {
        let toolchain = Toolchain::new().unwrap();
        let source = Source::read(fixture("locks.ptx")).unwrap();
        let cubin = toolchain.build(&source, "compute_52:sm_75".parse().unwrap()).unwrap();
        let tools = toolchain.cuda_tools().unwrap()[0].path().unwrap().parent().unwrap().to_owned();

        let files = Self { folder: TempDir::with_prefix("my kernels ").unwrap(), tools };
        files.write("locks.ptx", source.text());
        files.write("locks.cubin", cubin.read().unwrap());
        files
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The pinned tools, as a CUDA toolkit.
    pub(crate) fn toolkit(&self) -> &Path {
        self.tools.parent().unwrap()
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    /// Runs one of NVIDIA's tools or the system's in the folder, and returns what it printed.
    pub(crate) fn run(&self, command: &str) -> String {
        let (program, arguments) = command.split_once(' ').unwrap();
        let program =
            Some(self.tools.join(program)).filter(|path| path.exists()).unwrap_or(program.into());
        let output = Command::new(program)
            .args(arguments.split(' '))
            .current_dir(&self.folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{command}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Adds `locks.fatbin`, with both, and `locks.o`, `liblocks.a`, `liblocks.so` and `app`, which embed it.
    pub(crate) fn with_binaries(self) -> Self {
        self.run("fatbinary --create=locks.fatbin -64 --image3=kind=elf,sm=75,file=locks.cubin --image3=kind=ptx,sm=52,file=locks.ptx");
        self.write("locks.c", r#"asm(".section .nv_fatbin, \"a\"\n.balign 8\n.incbin \"locks.fatbin\"\n.text"); int main() {}"#);
        for command in [
            "cc -c locks.c",
            "ar rc liblocks.a locks.o",
            "cc -shared -o liblocks.so locks.o",
            "cc -o app locks.o",
        ] {
            self.run(command);
        }
        self
    }
}
