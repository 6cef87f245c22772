//! Races, as `warplock check` shows them and lets them pass.

use predicates::str::contains;

use crate::{check::verdicts, files::Files, refusal, warplock};

/// A kernel of three pointers, which are in `%in`, `%weights` and `%out`.
fn kernel(body: &str) -> String {
    format!(
        ".version 8.0
        .target sm_90
        .address_size 64
        .visible .entry layer(.param .u64 in, .param .u64 weights, .param .u64 out) {{
            .reg .b64 %in, %weights, %out;
            .reg .b32 %a, %b, %at;
            .shared .align 4 .b32 tile[1056];
            ld.param.u64 %in, [in];
            ld.param.u64 %weights, [weights];
            ld.param.u64 %out, [out];
            {body}
            ret;
        }}"
    )
}

#[test]
fn a_race_is_an_error_only_in_a_launch_that_was_given() {
    let files = Files::new();
    let shifted = kernel(
        "mov.u32 %a, %tid.x; mov.u32 %at, tile; mad.lo.u32 %at, %a, 4, %at;
         st.volatile.shared.u32 [%at], %a; ld.volatile.shared.u32 %b, [%at+128]; st.global.u32 [%out], %b;",
    );
    let ptx = files.write("layer.ptx", shifted);
    let with = |block: &[&str]| verdicts(&ptx, &[&["--target", "sm_90"], block].concat());
    assert_eq!(with(&[]), ["layer sm_90 warning data-race"]);
    assert_eq!(with(&["--block", "64"]), ["layer sm_90 error data-race"]);
    assert_eq!(with(&["--block", "32"]), ["layer sm_90 clean"]);
}

#[test]
fn one_argument_may_be_read_before_the_dependency_wait() {
    let files = Files::new();
    let early = kernel(
        "ld.volatile.global.u32 %a, [%in]; ld.volatile.global.u32 %b, [%weights];
         griddepcontrol.wait; add.u32 %a, %a, %b; st.global.u32 [%out], %a;",
    );
    let ptx = files.write("layer.ptx", early);
    let check = |allowed: &[&str]| {
        let mut check = warplock();
        check.arg("check").arg(&ptx).args(["--target", "sm_90", "--deny", "warnings"]);
        check.args(allowed.iter().flat_map(|it| ["--allow", it]));
        check
    };
    let [input, weights] = ["missing-dependency-wait@1", "missing-dependency-wait@2:lay*"];
    check(&[]).assert().code(1).stdout(contains("the memory of `weights` is read before"));
    check(&[weights]).assert().code(1).stdout(contains("the memory of `in` is read before"));
    check(&[input, weights]).assert().code(0);
    assert!(refusal(&mut check(&["data-race@1"])).contains("missing-dependency-wait"));
}
