use super::*;
use crate::testing::{kernel, program};

/// Whether two lanes of a warp, and two warps, get past `test` when it sets `P0`.
fn crowd(test: &str, block: Option<&str>) -> (bool, bool) {
    let code =
        format!("S2R R0, SR_TID.X; S2R R1, SR_LANEID; {test}; @!P0 EXIT; STG.E [R2], RZ; EXIT");
    let kernel = kernel(90, &code);
    let program = program(&kernel);
    let lanes =
        Lanes::new(&program, BlockLayout::new(&program, block.map(|block| block.parse().unwrap())));
    let crowd = lanes.crowd(program.block_of(program.accesses().last().unwrap().0));
    (crowd.lanes, crowd.warps)
}

#[test]
fn tests_of_the_index_are_computed() {
    assert_eq!(crowd("ISETP.LT.U32.AND P0, PT, R0, 0x1, PT", None), (false, false));
    assert_eq!(crowd("ISETP.LT.U32.AND P0, PT, R0, 0x2, PT", None), (true, false));
    assert_eq!(
        crowd(
            "LOP3.LUT P1, RZ, R0, 0x1f, RZ, 0xc0, !PT; PLOP3.LUT P0, PT, P1, PT, PT, 0x8, 0x0",
            None
        ),
        (false, true)
    );
    assert_eq!(
        crowd("ISETP.EQ.AND P0, PT, R0, 0x21, PT; ISETP.EQ.OR P0, PT, R0, 0x39, P0", None),
        (true, false)
    );
    assert_eq!(
        crowd("ISETP.EQ.AND P0, PT, R0, 0xa, PT; ISETP.EQ.OR P0, PT, R0, 0x50, P0", None),
        (false, true)
    );
}

#[test]
fn the_shape_decides_what_thread_zero_is() {
    let test = "ISETP.EQ.AND P0, PT, R0, RZ, PT";
    assert_eq!(crowd(test, Some("8,8")), (true, true));
    assert_eq!(crowd(test, Some("32,4")), (false, true));
    assert_eq!(crowd(&format!("S2R R5, SR_TID.Y; {test}"), None), (true, true));
}

#[test]
fn equality_with_a_shared_number_elects() {
    assert_eq!(crowd("ISETP.EQ.AND P0, PT, R0, c[0x0][0x210], PT", None), (false, false));
    assert_eq!(
        crowd("VOTE.ANY R3, PT, PT; FLO.U32 R3, R3; ISETP.EQ.AND P0, PT, R1, R3, PT", None),
        (false, true)
    );
    assert_eq!(
        crowd(
            "VOTE.ANY R3, PT, PT; S2R R4, SR_LTMASK; LOP3.LUT R3, R3, R4, RZ, 0xc0, !PT; ISETP.EQ.AND P0, PT, R3, RZ, PT",
            None
        ),
        (false, true)
    );
    assert_eq!(crowd("LDG.E R3, [R0]; ISETP.EQ.AND P0, PT, R1, R3, PT", None), (true, true));
}

#[test]
fn a_remainder_by_the_warp_size_is_exact() {
    let remainder = "I2F.U32.RP R3, 0x20; MUFU.RCP R3, R3; VIADD R2, R3, 0xffffffe; F2I.FTZ.U32.TRUNC.NTZ R3, R2;
                     IMAD.HI.U32 R3, R3, R0, RZ; IMAD R3, R3, -0x20, R0; ISETP.GE.U32.AND P0, PT, R3, 0x20, PT;
                     @P0 VIADD R3, R3, -0x20; ISETP.EQ.AND P0, PT, R3, RZ, PT";
    assert_eq!(crowd(remainder, None), (false, true));
    assert_eq!(crowd(&remainder.replacen("0x20", "c[0x0][0x210]", 1), None), (true, true));
}
