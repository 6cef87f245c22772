//! Finds deadlocks and missing fences in SASS, the machine code of NVIDIA GPUs.
//!
//! This crate is internal to warplock, and any release may change it. Use `warplock-review`.
//!
//! Text goes in and findings come out: this crate starts no process, opens no file and needs no GPU.
//!
//! ```
//! use warplock_sass::{Listing, Options};
//!
//! let listing = Listing::parse(
//!     "code for sm_75
//!      Function : spin
//!      /*0000*/     MOV R2, c[0x0][0x160] ;
//!      /*0010*/     MOV R5, 0x1 ;
//!      /*0020*/     BSSY B0, 0x70 ;
//!      /*0030*/     ATOMG.E.EXCH.STRONG.GPU PT, R0, [R2], R5 ;
//!      /*0040*/     ISETP.NE.AND P0, PT, R0, RZ, PT ;
//!      /*0050*/ @P0 BRA 0x30 ;
//!      /*0060*/     BSYNC B0 ;
//!      /*0070*/     ATOMG.E.EXCH.STRONG.GPU PT, RZ, [R2], RZ ;
//!      /*0080*/     EXIT ;",
//! )?;
//! for entry in listing.kernels() {
//!     let analysis = entry.read().analyse(&Options::default());
//!     assert_eq!(analysis.findings()[0].rule().name(), "warp-deadlock");
//! }
//! # Ok::<(), warplock_sass::ParseError>(())
//! ```

mod analysis;
mod attributes;
mod blocks;
mod call_graph;
mod core_dump;
mod facts;
mod finding;
mod hang;
mod hash;
mod ids;
mod isa;
mod kernel;
mod language;
mod launch;
mod limits;
mod lints;
mod listing;
mod machine;
mod marks;
mod names;
mod options;
mod pattern;
mod ptx;
mod recorded;
mod residency;
mod rule;
mod scoreboards;
mod skeleton;
mod stall;
#[cfg(test)]
mod testing;
mod undecided;
mod wording;

pub use analysis::{Analysis, Verdict};
pub use attributes::Attributes;
pub use blocks::{Block, Edge, EdgeKind};
pub use core_dump::{Activity, CoreDump, DumpError, Exception, Gpu, Grid};
pub use finding::{Finding, Label};
pub use hang::{CallPath, Hang, LaunchState, Signal, ThreadGroup};
pub use kernel::{Instruction, Kernel, SourceLine};
pub use listing::has_instructions;
pub use listing::{KernelEntry, Listing, ParseError, is_listing};
pub use marks::Mark;
pub use names::demangle;
pub use options::{BlockShape, BlockShapeError, Options, PreviousKernels};
pub use pattern::{GAP, is_called};
pub use ptx::PtxModule;
pub use rule::{Level, Rule, UnknownRule};
pub use skeleton::{Line, Outline};
pub use warplock_formats::launch::Launch;
