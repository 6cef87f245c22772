use super::*;
use crate::testing::{kernel, program};

/// The value of `R0` after `code`, if it is a constant.
fn result(architecture: u32, code: &str) -> Option<u32> {
    let kernel = kernel(architecture, &format!("{code}; STG.E [R2], R0; EXIT"));
    let program = program(&kernel);
    let (_, store) = program.accesses().last().unwrap();
    program.values.graph.as_const(store.data[0])
}

#[test]
fn maxwells_clock_is_one_word() {
    assert_eq!(result(61, "MOV32I R5, 0x7; CS2R R4, SR_CLOCKLO; MOV R0, R5"), Some(7));
}

#[test]
fn the_grid_size_is_found_in_every_generation() {
    for (architecture, offset) in [(61, "0x14"), (90, "0xc"), (120, "0x370")] {
        let kernel = kernel(architecture, &format!("MOV R0, c[0x0][{offset}]; EXIT"));
        assert!(program(&kernel).graph().has_leaf(Op::GridSize(0)), "sm_{architecture}");
    }
}

#[test]
fn computes_what_the_hardware_does() {
    for (architecture, code, expected) in [
        (90, "HFMA2.MMA R0, -RZ, RZ, 0, 5.9604644775390625e-08", 1),
        (90, "MOV R3, 0x5; LEA R0, R3, 0x10, 0x2", 36),
        (90, "MOV R3, -0x1; IADD3 R4, P0, R3, 0x2, RZ; IADD3.X R0, RZ, 0x7, RZ, P0, !PT", 8),
        (90, "MOV R3, 0x1234; PRMT R0, R3, 0x1011, RZ", 0x1234_1212),
        (90, "MOV R3, 0x1; SHF.L.U64.HI R0, R3, 0x24, RZ", 16),
        (90, "MOV R3, 0x6; BREV R3, R3; FLO.U32.SH R0, R3", 1),
        (
            90,
            "ISETP.LT.AND P1, PT, RZ, 0x1, PT; P2R R3, PR, RZ, 0x2; R2P PR, R3, 0x3; SEL R0, R3, 0x9, P1",
            2,
        ),
        (
            120,
            "MOV.64 R4, 0x100000000; ISETP.NE.S64.AND P0, PT, R4, RZ, PT; SEL R0, 0x3, RZ, P0",
            3,
        ),
        (
            61,
            "MOV32I R2, 0x30001; MOV32I R5, 0x20003; XMAD R3, R2, R5, RZ; XMAD.MRG R0, R2, R5.H1, RZ; XMAD.PSL.CBCC R0, R2.H1, R0.H1, R3",
            0xb_0003,
        ),
        (
            61,
            "MOV32I R2, 0x1; IADD RZ.CC, R2, -R2; ISETP.EQ.X.AND P0, PT, RZ, RZ, PT; SEL R0, 0x3, RZ, P0",
            3,
        ),
    ] {
        assert_eq!(result(architecture, code), Some(expected), "{code}");
    }
}

#[test]
fn a_field_of_unknown_width_is_computed() {
    let kernel = kernel(
        90,
        "S2R R3, SR_TID.X; S2R R4, SR_CTAID.X; SGXT.U32 R0, R3, R4; STG.E [R2], R0; EXIT",
    );
    let program = program(&kernel);
    let stored = program.access(0.into()).data[0];
    assert!(program.summaries.sources(stored).is_within(Sources::LAUNCH));
    assert_eq!(result(90, "MOV R3, 0x1234; SGXT.U32 R0, R3, 0x8"), Some(0x34));
}

#[test]
fn a_value_survives_a_loop_and_the_stack() {
    let spill = "LDC R1, c[0x0][0x28]; MOV R0, 0x7; a: STL [R1+0x4], R0; MOV R0, RZ;
                 IADD3 R4, R1, c[0x0][0x20], RZ; LD.E R0, [R4+0x4];
                 CS2R R8, SR_CLOCKLO; ISETP.NE.AND P0, PT, R8, RZ, PT; @P0 BRA ->a";
    assert_eq!(result(90, spill), Some(7));
    assert_eq!(
        result(
            90,
            "S2R R9, SR_TID.X; MOV R0, 0x7; a: IADD3 R0, R0, 0x1, RZ; ISETP.LT.AND P0, PT, R0, R9, PT; @P0 BRA ->a"
        ),
        None
    );
}

#[test]
fn a_flag_keeps_the_condition_that_set_it() {
    let kernel = kernel(
        90,
        "S2R R3, SR_TID.X; ISETP.EQ.AND P0, PT, R3, RZ, PT; MOV R0, 0x5; @P0 BRA ->a; MOV R0, RZ;
         a: ISETP.NE.AND P1, PT, R0, RZ, PT; @P1 EXIT; EXIT",
    );
    let conditions: Vec<Value> =
        program(&kernel).values.blocks.iter().filter_map(|block| block.condition).collect();
    assert!(matches!(conditions[..], [first, second] if first == second));
}
