//! The committed PTX, and how it is made.

use std::{collections::HashSet, path::Path};

use include_dir::{Dir, include_dir};
use itertools::Itertools;
use warplock_toolchain::{Arch, Source, Target, Toolchain};

use crate::{Case, Expectation, table};

static KERNELS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/kernels");
static PTX: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/ptx");

const BOTH: &[&str] = &["sm_52", "sm_75"];

/// The build that follows the device crate, and so is compiled when it is needed.
const LIBRARY: &str = "library";

/// A name in the table, its file of `kernels/`, the compiler's flags and the PTX targets.
type Build = (&'static str, &'static str, &'static [&'static str], &'static [&'static str]);

const BUILDS: &[Build] = &[
    ("calls", "calls.cu", &[], BOTH),
    ("calls_debug", "calls.cu", &["-G"], BOTH),
    ("classic", "classic.cu", &[], BOTH),
    ("elections", "elections.cu", &[], BOTH),
    ("faults", "faults.cu", &[], BOTH),
    ("flags", "flags.cu", &[], BOTH),
    ("groups", "groups.cu", &[], BOTH),
    ("hand_offs", "hand_offs.cu", &[], BOTH),
    ("in_loop", "in_loop.cu", &[], BOTH),
    (LIBRARY, "library.rs", &[], &["sm_90"]),
    ("lock_free", "lock_free.cu", &[], BOTH),
    ("rust", "rust.rs", &[], BOTH),
    ("scoped", "scoped.cu", &[], &["sm_60", "sm_75"]),
    ("spins", "spins.cu", &[], BOTH),
    ("structures", "structures.cu", &[], BOTH),
    ("triton", "triton_cases.py", &[KEEP_LINES], &["sm_75"]),
    ("triton_races", "triton_races.py", &[], &["sm_90a"]),
    ("volta", "volta.cu", &[], &["sm_75"]),
    ("wide", "wide.cu", &[], &["sm_90"]),
    ("widest", "widest.cu", &[], &["sm_100"]),
];

const BARRIER_BUILDS: &[Build] = &[
    ("barriers", "barriers.cu", &[], &["sm_90a"]),
    ("grids", "grids.cu", &[], &["sm_90a"]),
    ("late", "late.cu", &[], &["sm_90a"]),
    ("libcu", "libcu.cu", &[], &["sm_90a"]),
    ("machine", "machine.cu", &[], &["sm_90a"]),
    ("races", "races.cu", &[], &["sm_90a"]),
];

const TENSOR_BUILD: Build = ("tensor", "tensor.cu", &[], &["sm_100a"]);
const HUNG_BUILDS: &[Build] = &[("hung", "hung.cu", &[KEEP_LINES], &["sm_90a"])];
const KEEP_LINES: &str = "-lineinfo";

/// One file of `kernels/`, built in one way for one PTX target.
#[derive(Clone, Copy, Debug)]
pub struct Fixture {
    build: &'static str,
    file: &'static str,
    flags: &'static [&'static str],
    arch: Arch,
    /// The first of its build's PTX targets.
    oldest: Arch,
}

impl Fixture {
    /// The fixtures of `cases.tsv`.
    pub fn all() -> Vec<Self> {
        Self::of(BUILDS)
    }

    /// Those of `barriers.tsv`.
    pub fn on_barriers() -> Vec<Self> {
        Self::of(BARRIER_BUILDS)
    }

    /// The cases on Blackwell's tensor memory, which no GPU has run.
    pub fn on_tensor_memory() -> Self {
        Self::of(&[TENSOR_BUILD])[0]
    }

    /// All of those, and the one that only `hung.tsv` has.
    pub fn every() -> Vec<Self> {
        Self::of(&[BUILDS, BARRIER_BUILDS, &[TENSOR_BUILD], HUNG_BUILDS].concat())
    }

    fn of(builds: &[Build]) -> Vec<Self> {
        let of_build = |&(build, file, flags, archs): &Build| {
            let archs: Vec<Arch> = archs.iter().flat_map(|arch| arch.parse()).collect();
            let oldest = archs[0];
            archs.into_iter().map(move |arch| Self { build, file, flags, arch, oldest })
        };
        builds.iter().flat_map(of_build).collect()
    }

    /// Its name in the table.
    pub fn build(&self) -> &'static str {
        self.build
    }

    /// Its file in `ptx/`.
    pub fn file_name(&self) -> String {
        format!("{}.{}.ptx", self.build, self.arch)
    }

    /// The target of its PTX.
    pub fn native(&self) -> Target {
        Target::native(self.arch)
    }

    /// What it is on this GPU, if that can run it.
    pub fn target(&self, gpu: Arch) -> Option<Target> {
        Target::new(self.arch, gpu).ok()
    }

    /// Its kernels, each with what is expected of it from this PTX target.
    pub fn cases(&self) -> impl Iterator<Item = (&'static Case, &'static Expectation)> {
        let is_legacy = self.native().is_legacy();
        let cases = table::CASES.iter().filter(|case| case.build == self.build);
        cases.map(move |case| (case, if is_legacy { &case.legacy } else { &case.native }))
    }

    /// Its PTX. A build's later target has a file only if that differs from the oldest's in more than `.target`.
    ///
    /// # Panics
    ///
    /// If its file is missing, or it has none and does not compile.
    pub fn ptx(&self) -> Source {
        let ptx = if !self.is_committed() {
            let ptx = Toolchain::new().and_then(|it| it.compile(&self.source(), self.native()));
            self.tidy(ptx.unwrap_or_else(|error| panic!("{error}")).text())
        } else if PTX.contains(self.file_name()) {
            text(&PTX, &self.file_name()).to_owned()
        } else {
            self.retarget(text(&PTX, &self.oldest().file_name()))
        };
        Source::ptx(self.build, ptx)
    }

    /// Whether its PTX comes from `ptx/`.
    pub fn is_committed(&self) -> bool {
        self.build != LIBRARY
    }

    /// The same build for its oldest PTX target.
    pub fn oldest(&self) -> Self {
        Self { arch: self.oldest, ..*self }
    }

    /// The PTX of [that](Self::oldest), with this one's `.target`.
    pub fn retarget(&self, ptx: &str) -> String {
        ptx.replacen(&format!(".target {}", self.oldest), &format!(".target {}", self.arch), 1)
    }

    /// The code that it is made from.
    pub fn source(&self) -> Source {
        let whole = with_headers(self.file, text(&KERNELS, self.file));
        let source = if self.file.ends_with(".rs") { Source::rust } else { Source::cuda };
        source(self.build, whole).with_flags(self.flags.iter().copied())
    }

    /// Its file in `kernels/`, if that is a script of Triton's which prints the PTX.
    pub fn script(&self) -> Option<&'static str> {
        Some(self.file).filter(|file| Path::new(file).extension() == Some("py".as_ref()))
    }

    /// Fresh PTX as it is committed: with nothing that names a path, and with line tables only if it asks for them.
    pub fn tidy(&self, ptx: &str) -> String {
        let lines = ptx.lines().map(|line| without_comment(line).split_whitespace().join(" "));
        if self.flags.contains(&KEEP_LINES) {
            let lines = lines.filter(|line| !line.is_empty());
            return lines.map(|line| without_folder(&line) + "\n").collect();
        }
        let lines = lines.take_while(|line| !line.starts_with(".section"));
        let lines = lines.filter(|line| !line.is_empty() && !is_line_table(line)).collect_vec();
        let operands: HashSet<_> =
            lines.iter().flat_map(|line| line.split([' ', ',', ';'])).collect();
        let is_idle_label = |line: &str| {
            line.starts_with("$L__")
                && line.strip_suffix(':').is_some_and(|name| !operands.contains(name))
        };
        let mut text = lines.iter().filter(|line| !is_idle_label(line)).join("\n");
        if self.flags.contains(&"-G") {
            // ptxas will not make a debug build without one.
            text += "\n.section .debug_info { }";
        }
        text + "\n"
    }
}

/// A source in memory has no folder to include from.
pub(crate) fn with_headers(file: &str, code: &str) -> String {
    let line = |(next, line): (usize, &str)| match line.strip_prefix("#include \"") {
        Some(rest) => {
            let header = rest.trim_end_matches('"');
            format!("#line 1 \"{header}\"\n{}#line {next} \"{file}\"\n", text(&KERNELS, header))
        }
        None => format!("{line}\n"),
    };
    (2..).zip(code.lines()).map(line).collect()
}

fn without_folder(line: &str) -> String {
    match line.split_once('"').zip(line.rsplit_once('/')).filter(|_| line.starts_with(".file ")) {
        Some(((directive, _), (_, name))) => format!("{directive}\"{name}"),
        None => line.to_owned(),
    }
}

/// The checker reads two comments, to tell a trap of nvcc's from one of the programmer's.
fn without_comment(line: &str) -> &str {
    match line.split_once("//") {
        Some((code, comment))
            if !comment.contains("inline asm") && !comment.contains("NVVM Compiler") =>
        {
            code
        }
        _ => line,
    }
}

fn is_line_table(line: &str) -> bool {
    line.starts_with(".loc ") || line.starts_with(".file ")
}

fn text(folder: &Dir<'static>, name: &str) -> &'static str {
    let text = folder.get_file(name).and_then(|file| file.contents_utf8());
    text.unwrap_or_else(|| panic!("{name} is missing; `cargo xtask fixtures` makes the PTX"))
}
