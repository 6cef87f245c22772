use super::*;

const NVDISASM: &str = r#"
	.headerflags	@"EF_CUDA_64BIT_ADDRESS EF_CUDA_SM75 EF_CUDA_VIRTUAL_SM(EF_CUDA_SM52)"
	.section	.nv.info,"",@"SHT_CUDA_INFO"
        /*0000*/ 	.byte	0x04, 0x2f
	.section	.text._Z1kPi,"ax",@progbits
	.sectioninfo	@"SHI_REGISTERS=8"
        .other          _Z1kPi,@"STO_CUDA_ENTRY STV_DEFAULT"
_Z1kPi:
	//## File "my dir/a.h", line 2 inlined at "a.cu", line 4
	//## File "a.cu", line 4
        /*0000*/                   CALL.ABS.NOINC `(f) ;   /* 0x00000a0000017a02 */
                                                           /* 0x000fe40000000f00 */
        /*0010*/                   EXIT ;
.L_x_0:
        /*0020*/                   BRA `(.L_x_0);
        /*0030*/                   NOP;
	.section	.text.f,"ax",@progbits
        .type           f,@function
f:
        /*0000*/                   RET.ABS.NODEC R20 0x0 ;
"#;

const CUOBJDUMP: &str = "
	code for sm_61
		Function : k
        /*0008*/         {         MOV R1, c[0x0][0x20] ;
        /*0010*/                   SSY 0x40         }
        /*0018*/                   PBK 0x50 ;
        /*0028*/               @P0 BRK ;
        /*0030*/                   SYNC ;
        /*0048*/                   NOP ;
        /*0050*/                   EXIT ;
		..........
	code for sm_120
	.target	sm_120
		Function : k
	.headerflags	@\"EF_CUDA_SM120 EF_CUDA_VIRTUAL_SM(EF_CUDA_SM90)\"
        /*0000*/                   EXIT ;
";

fn kernels(text: &str) -> Vec<Kernel> {
    Listing::parse(text).unwrap().kernels().map(|entry| entry.read()).collect()
}

#[test]
fn reads_a_kernel_with_its_callee_and_lines() {
    for text in [NVDISASM.to_owned(), format!("\u{feff}{}", NVDISASM.trim().replace('\n', "\r\n"))]
    {
        assert!(is_listing(&text));
        let [kernel] = &kernels(&text)[..] else { panic!("one kernel") };
        assert_eq!(
            (&*kernel.name(), kernel.architecture(), kernel.ptx_target()),
            ("k(int*)", 75, Some(52))
        );
        let [call, exit, ret] = kernel.instructions() else { panic!("padding is dropped") };
        assert_eq!((call.text(), &call.targets[..]), ("CALL.ABS.NOINC `(f)", &[2][..]));
        let chain: Vec<_> = exit.source().iter().map(|at| (at.file(), at.line())).collect();
        assert_eq!(chain, [("my dir/a.h", 2), ("a.cu", 4)]);
        assert_eq!(ret.starts_function(), Some("f"));
    }
}

#[test]
fn reads_several_architectures_and_follows_the_token_stack() {
    let [pascal, blackwell] = &kernels(CUOBJDUMP)[..] else { panic!("two kernels") };
    assert_eq!((pascal.architecture(), pascal.ptx_target()), (61, None));
    assert_eq!((blackwell.architecture(), blackwell.ptx_target()), (120, Some(90)));
    assert_eq!(pascal.instructions()[3].targets[..], [6]);
    assert_eq!(pascal.instructions()[4].targets[..], [5]);
}

#[test]
fn refuses_other_text() {
    for text in ["", "hello", ".version 8.7\n.target sm_52\n.visible .entry k() { ret; }"] {
        assert!(!is_listing(text));
        assert_eq!(Listing::parse(text).unwrap_err(), ParseError::NotAListing);
    }
    let cut = &CUOBJDUMP[..CUOBJDUMP.find("/*0048*/").unwrap()];
    assert_eq!(Listing::parse(cut).unwrap_err(), ParseError::Truncated("k".to_owned()));
    assert_eq!(
        Listing::parse(&CUOBJDUMP.replace("@P0 ", "@P0\u{a0}")).unwrap_err(),
        ParseError::NotPlainText
    );
    let headless = "Function : k\n/*0000*/ EXIT ;";
    assert_eq!(Listing::parse(headless).unwrap_err(), ParseError::NoArchitecture);
}

#[test]
fn the_loop_that_retries_a_wait_has_the_line_of_its_first_try() {
    let text = r#"code for sm_90
        Function : waits
        //## File "k.cu", line 1
        /*0000*/ SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], RZ ;
        /*0010*/ @!P0 BRA 0x30 ;
        //## File "k.cu", line 2
        /*0020*/ EXIT ;
        /*0030*/ SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], RZ ;
        /*0040*/ @!P0 BRA 0x30 ;
        /*0050*/ BRA 0x20 ;"#;
    let kernel = Listing::parse(text).unwrap().kernels().next().unwrap().read();
    let lines = [0, 2, 3].map(|index| kernel.instructions()[index].source()[0].line());
    assert_eq!(lines, [1, 2, 1]);
}

#[test]
fn a_wait_does_not_keep_the_line_of_the_code_before_it() {
    let text = r#"code for sm_90
        Function : waits
        //## File "k.cu", line 1
        /*0000*/ SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], RZ ;
        /*0010*/ @!P0 BRA 0x60 ;
        //## File "k.cu", line 3
        /*0020*/ @P1 EXIT ;
        /*0030*/ SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R3 ;
        /*0040*/ @!P0 BRA 0x90 ;
        /*0050*/ EXIT ;
        //## File "k.cu", line 2
        /*0060*/ SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], RZ ;
        /*0070*/ @!P0 BRA 0x60 ;
        /*0080*/ BRA 0x20 ;
        /*0090*/ SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R3 ;
        /*00a0*/ @!P0 BRA 0x90 ;
        /*00b0*/ BRA 0x50 ;"#;
    let kernel = Listing::parse(text).unwrap().kernels().next().unwrap().read();
    let lines = [0, 2, 3, 6, 9].map(|index| kernel.instructions()[index].source()[0].line());
    assert_eq!(lines, [2, 3, 2, 2, 2]);
}
