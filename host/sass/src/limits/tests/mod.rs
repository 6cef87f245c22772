//! What the checker says at each limit, and just past it.

mod forgetting;
mod machine;
mod unknown;

use std::fmt::Debug;

use itertools::Itertools;

use super::*;
use crate::testing::kernel;
use crate::{Analysis, Options, Verdict};

const START: &str = "LDC.64 R2, c[0x0][0x210]; MOV R5, 0x1; S2R R9, SR_TID.X";
const TRY: &str = "ATOMG.E.CAS.STRONG.GPU PT, R0, [R2], RZ, R5";
const SPIN: &str = "ISETP.NE.AND P0, PT, R0, RZ, PT; @P0 BRA ->a";
const FREE: &str = "ATOMG.E.EXCH.STRONG.GPU PT, RZ, [R2], RZ";

fn repeat(count: usize, line: impl FnMut(usize) -> String) -> String {
    (0..count).map(line).join("; ")
}

fn analyse(code: &str) -> Analysis {
    kernel(90, &format!("{START}; {code}")).analyse(&Options::default())
}

fn verdict(code: &str) -> Verdict {
    analyse(code).verdict()
}

/// Asserts what comes out at the size `limit`, and at the next.
#[track_caller]
fn assert_step<T: PartialEq + Debug>(limit: usize, expected: [T; 2], outcome: impl Fn(usize) -> T) {
    let [within, past] = expected;
    assert_eq!((outcome(limit), outcome(limit + 1)), (within, past));
}
