//! `warplock list`.

use crate::warplock;

#[test]
fn every_built_in_file_is_listed() {
    let output = warplock().arg("list").assert().success();
    let listed = String::from_utf8_lossy(&output.get_output().stdout).replace('-', "_");
    for file in warplock_device::sources::KERNELS.files() {
        let stem = file.path().file_stem().unwrap();
        assert!(listed.split_whitespace().any(|word| word == stem), "{stem:?} is not in {listed}");
    }
}
