//! The addresses of the views. They are made of names, so that they last when the inputs change.

use std::collections::HashSet;

use itertools::Itertools;
use sha2::{Digest, Sha256};

use crate::{KernelReview, Review};

/// Those that are taken.
#[derive(Default)]
pub(super) struct Addresses(HashSet<String>);

impl Addresses {
    /// Such as `spin.rs/spin/compute_52:sm_75`. Where names agree, all but the first get a number.
    pub(super) fn of(&mut self, review: &Review, kernel: &KernelReview) -> String {
        let file = review.file.file_name().unwrap_or_default().to_string_lossy();
        let names = [&*file, kernel.symbol()].into_iter().chain(kernel.callee());
        let plain = format!("{}/{}", names.map(word).format("/"), kernel.target_name());
        let (mut address, mut count) = (plain.clone(), 1);
        while !self.0.insert(address.clone()) {
            count += 1;
            address = format!("{plain}~{count}");
        }
        address
    }
}

/// A name in characters that an address may have. A long one ends in a hash of the whole.
fn word(name: &str) -> String {
    const LONGEST: usize = 48;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-".contains(c);
    let word: String = name.chars().map(|c| if is_plain(c) { c } else { '_' }).collect();
    if word.len() <= LONGEST {
        return word;
    }
    let [a, b, c, d, ..]: [u8; 32] = Sha256::digest(name).into();
    format!("{}-{:08x}", &word[..LONGEST], u32::from_be_bytes([a, b, c, d]))
}
