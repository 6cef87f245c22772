//! GPU architectures, and the pairs of them that code is built for.

use std::{fmt, str::FromStr};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A GPU architecture, such as `sm_75` or `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    number: u32,
    /// `a` for features of this chip alone, `f` for those of its family.
    variant: Option<char>,
}

impl Arch {
    const KNOWN: [u32; 22] = [
        50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 107, 110, 120,
        121,
    ];

    /// ptxas still takes PTX for these, which CUDA 10 and earlier embed by default, but assembles for none of them.
    const PTX_ONLY: [u32; 10] = [10, 11, 12, 13, 20, 21, 30, 32, 35, 37];

    const fn sm(number: u32) -> Self {
        Self { number, variant: None }
    }

    /// The compute capability times ten: 75 for `sm_75`.
    pub const fn number(self) -> u32 {
        self.number
    }

    /// Whether a GPU of this architecture loads a cubin built for `cubin`.
    pub fn loads(self, cubin: Self) -> bool {
        self.family() == cubin.family() && self.assembles(cubin)
    }

    /// Whether PTX for `ptx` can be assembled for this architecture.
    pub fn assembles(self, ptx: Self) -> bool {
        match ptx.variant {
            None => ptx.number <= self.number,
            Some('f') => ptx.number <= self.number && ptx.family() == self.family(),
            Some(_) => ptx.number == self.number,
        }
    }

    /// CUDA 13 calls `sm_101` `sm_110`.
    fn family(self) -> u32 {
        if self.number == 101 { 11 } else { self.number / 10 }
    }

    /// The name that nvcc has for this architecture as a PTX target.
    pub(crate) fn compute(self) -> String {
        self.to_string().replace("sm", "compute")
    }

    pub(crate) fn names() -> String {
        Self::KNOWN.map(Self::sm).iter().join(", ")
    }

    fn parse(name: &str, prefix: &str) -> Option<Self> {
        let name = name.strip_prefix(prefix)?;
        let digits = name.strip_suffix(['a', 'f']).unwrap_or(name);
        let number = Self::KNOWN
            .into_iter()
            .chain(Self::PTX_ONLY)
            .find(|known| known.to_string() == digits)?;
        let variant = name[digits.len()..].chars().next();
        match variant {
            Some('a') if number < 90 => None,
            Some('f') if number < 100 => None,
            _ => Some(Self { number, variant }),
        }
    }
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::parse(name, "sm_").ok_or_else(|| Error::UnknownTarget(name.to_owned()))
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}", self.number)?;
        self.variant.map_or(Ok(()), |variant| write!(f, "{variant}"))
    }
}

/// A PTX target and a SASS architecture. It takes both to decide how the lanes of a warp are scheduled.
///
/// `sm_90` means that both are 90. `compute_52:sm_75` is PTX for 52 assembled for 75, which is what a
/// GTX 1650 runs when nvcc 12 was given no `-arch`.
///
/// ```
/// use warplock_toolchain::Target;
///
/// assert!("compute_52:sm_75".parse::<Target>()?.is_legacy());
/// assert!(!"sm_75".parse::<Target>()?.is_legacy());
/// # Ok::<(), warplock_toolchain::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Target {
    // First, so that targets sort by GPU.
    sass: Arch,
    ptx: Arch,
}

impl Target {
    /// The targets that snapshots cover.
    pub const MATRIX: &[Self] = &[
        Self::pair(61, 61),
        Self::pair(52, 75),
        Self::pair(60, 75),
        Self::pair(75, 75),
        Self::pair(80, 80),
        Self::pair(52, 89),
        Self::pair(89, 89),
        Self::pair(52, 90),
        Self::pair(90, 90),
        Self::pair(120, 120),
    ];

    const fn pair(ptx: u32, sass: u32) -> Self {
        Self { ptx: Arch::sm(ptx), sass: Arch::sm(sass) }
    }

    /// PTX for `ptx`, assembled for `sass`.
    ///
    /// # Errors
    ///
    /// If that GPU cannot run such PTX.
    pub fn new(ptx: Arch, sass: Arch) -> Result<Self> {
        if Arch::PTX_ONLY.contains(&sass.number) {
            return Err(Error::UnknownTarget(sass.to_string()));
        }
        if !sass.assembles(ptx) {
            return Err(Error::Incompatible { ptx, sass });
        }
        // Features of one chip exist only in SASS of the same name.
        let sass = Arch { variant: sass.variant.or(ptx.variant), ..sass };
        Ok(Self { ptx, sass })
    }

    /// The target of code built for this very GPU.
    pub const fn native(gpu: Arch) -> Self {
        Self { ptx: gpu, sass: gpu }
    }

    /// What this GPU runs when nvcc 12 was given no `-arch`.
    pub fn legacy(gpu: Arch) -> Self {
        Self { ptx: gpu.min(Arch::sm(52)), sass: gpu }
    }

    /// PTX for `ptx` on each GPU of the [matrix](Self::MATRIX) that can run it, or else on its own.
    pub fn running(ptx: Arch) -> Vec<Self> {
        let gpus = Self::MATRIX.iter().map(|target| target.sass).dedup();
        let targets: Vec<_> = gpus.filter_map(|gpu| Self::new(ptx, gpu).ok()).collect();
        if targets.is_empty() { vec![Self::native(ptx)] } else { targets }
    }

    /// The PTX half.
    pub const fn ptx(self) -> Arch {
        self.ptx
    }

    /// The SASS half: the GPU.
    pub const fn sass(self) -> Arch {
        self.sass
    }

    /// Whether lanes reconverge as they did before Volta, which is so for PTX below `sm_70` on any GPU.
    pub const fn is_legacy(self) -> bool {
        self.ptx.number < 70
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let halves = match name.split_once(':') {
            Some((ptx, sass)) => Arch::parse(ptx, "compute_").zip(Arch::parse(sass, "sm_")),
            None => Arch::parse(name, "sm_").map(|arch| (arch, arch)),
        };
        let (ptx, sass) = halves.ok_or_else(|| Error::UnknownTarget(name.to_owned()))?;
        Self::new(ptx, sass)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.ptx == self.sass {
            f.pad(&self.sass.to_string())
        } else {
            f.pad(&format!("{}:{}", self.ptx.compute(), self.sass))
        }
    }
}

impl From<Target> for String {
    fn from(target: Target) -> Self {
        target.to_string()
    }
}

impl TryFrom<String> for Target {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arch(name: &str) -> Arch {
        name.parse().unwrap()
    }

    #[test]
    fn the_matrix_reads_back_and_is_in_order() {
        for target in Target::MATRIX {
            assert_eq!(target.to_string().parse::<Target>().unwrap(), *target);
        }
        assert!(Target::MATRIX.is_sorted());
    }

    #[test]
    fn equal_halves_are_written_once() {
        assert_eq!("compute_90:sm_90".parse::<Target>().unwrap().to_string(), "sm_90");
    }

    #[test]
    fn unknown_names_are_refused_with_the_known_ones() {
        for name in [
            "",
            "90",
            "sm_",
            "sm_91",
            "sm_35",
            "sm_075",
            "sm_+75",
            "sm_75a",
            "sm_90f",
            "compute_52",
            "sm_52:sm_75",
        ] {
            let message = name.parse::<Target>().unwrap_err().to_string();
            assert!(message.contains("sm_50, sm_52"), "{name}: {message}");
        }
    }

    #[test]
    fn ptx_does_not_run_on_an_older_gpu() {
        assert!(matches!("compute_90:sm_75".parse::<Target>(), Err(Error::Incompatible { .. })));
    }

    #[test]
    fn ptx_runs_on_its_own_and_later_gpus() {
        let running = |ptx| Target::running(arch(ptx)).iter().join(" ");
        assert_eq!(running("sm_89"), "sm_89 compute_89:sm_90 compute_89:sm_120");
        assert_eq!(running("sm_90a"), "sm_90a");
        assert_eq!(running("sm_100f"), "sm_100f");
        assert_eq!(running("sm_121"), "sm_121");
    }

    #[test]
    fn a_cubin_loads_within_its_generation() {
        assert!(arch("sm_89").loads(arch("sm_80")));
        assert!(!arch("sm_80").loads(arch("sm_86")));
        assert!(!arch("sm_90").loads(arch("sm_89")));
        assert!(arch("sm_103").loads(arch("sm_100f")) && !arch("sm_103").loads(arch("sm_100a")));
        assert!(
            !arch("sm_101").loads(arch("sm_100f")) && !arch("sm_101").assembles(arch("sm_100f"))
        );
    }
}
