//! Finds the GPU code that several files of a folder or an archive share, as an object and its program do.

use std::{
    cmp::Reverse,
    collections::HashSet,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    ops::Range,
    path::Path,
};

use fs_err as fs;
use itertools::Itertools;
use rayon::prelude::*;
use sha2::{Digest, Sha256};
use warplock_toolchain::Embedded;

use super::{Input, Kind};

type Hash = [u8; 32];

/// Leaves each piece of GPU code to one input, and drops those that have no other. Returns how many of
/// these had any.
pub(super) fn drop_from(inputs: &mut Vec<Input>) -> usize {
    // What cannot be hashed stays, and its review will say why.
    let hashes: Vec<_> = inputs.par_iter().map(hashes).collect();
    let hashed = hashes.iter().enumerate().filter_map(|(index, it)| Some((index, it.as_ref()?)));
    // PTX that is paired with its cubin needs no verdict of its own. torch.compile has a copy of both in each graph's entry.
    let paired = inputs.iter().filter_map(|input| pieces(input.ptx.as_ref()?.path()?));
    let mut seen: HashSet<Hash> = paired.flatten().collect();
    let (mut dropped, mut duplicates) = (HashSet::new(), 0);
    // A program has more pieces than its objects, and has them linked.
    // A file in a compiler's cache that has its PTX or its source beside it tells more than a copy would.
    let rank = |&(index, pieces): &(usize, &Vec<_>)| {
        let Input { ptx, generated_source, .. } = &inputs[index];
        Reverse((ptx.is_some(), generated_source.is_some(), pieces.len()))
    };
    for (index, pieces) in hashed.sorted_by_key(rank) {
        let known = pieces.iter().positions(|&piece| !seen.insert(piece)).collect_vec();
        if known.len() == pieces.len() {
            dropped.insert(index);
            duplicates += usize::from(!pieces.is_empty());
        } else if let Kind::Binary { repeats, .. } = &mut inputs[index].kind {
            *repeats = known;
        }
    }
    let kept = inputs.drain(..).enumerate().filter(|(index, _)| !dropped.contains(index));
    *inputs = kept.map(|(_, input)| input).collect();
    duplicates
}

fn hashes(input: &Input) -> Option<Vec<Hash>> {
    let path = input.path().filter(|_| input.is_found && input.recorded.is_none())?;
    match input.kind {
        Kind::Binary { .. } => pieces(path),
        _ => Some(vec![hash(path, 0..input.size()).ok()?]),
    }
}

fn pieces(path: &Path) -> Option<Vec<Hash>> {
    Embedded::ranges(path).ok()?.into_iter().map(|piece| hash(path, piece).ok()).collect()
}

fn hash(path: &Path, range: Range<u64>) -> io::Result<Hash> {
    let mut file = fs::File::open(path)?;
    file.seek(SeekFrom::Start(range.start))?;
    let (mut piece, mut hasher) =
        (BufReader::new(file.take(range.end - range.start)), Sha256::new());
    while let chunk @ [_, ..] = piece.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        piece.consume(length);
    }
    Ok(hasher.finalize().into())
}
