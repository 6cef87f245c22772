//! Fails when a kernel can deadlock or race, or its synchronisation changes. It needs no GPU.

use warplock_review::{Input, Reviewer};
use warplock_toolchain::Toolchain;

#[test]
fn kernels() -> Result<(), Box<dyn std::error::Error>> {
    let ptx = Input::open(concat!(env!("OUT_DIR"), "/kernels.ptx"))?;
    let review = Reviewer::new(Toolchain::new()?).targets(["sm_90".parse()?]).review(&ptx)?;
    assert!(review.is_clean(), "{review}");
    insta::assert_snapshot!(review.snapshot());
    Ok(())
}
