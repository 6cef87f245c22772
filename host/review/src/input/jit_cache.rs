//! The caches of Triton, torch.compile, TileLang and CuTe DSL, which keep each build of a kernel under a hash.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use itertools::Itertools;
use serde_json::Value;
use warplock_formats::text;

use super::{Contents, Input, Kind};

/// A word of at least so many letters and digits is taken for a hash.
const HASH_LENGTH: usize = 32;
/// The part of it that is shown.
const SHOWN_LENGTH: usize = 8;
/// The options of Triton's that its autotuner varies.
const OPTIONS: [&str; 3] = ["num_warps", "num_stages", "num_ctas"];

/// Gives each input from such a cache the name of its variant, and the source that was generated for it.
pub(super) fn recognise(Contents { inputs, sources, .. }: &mut Contents) {
    for input in inputs.iter_mut() {
        input.variant = variant(&input.file);
        input.generated_source = input.variant.as_ref().and_then(|_| generated_source(&input.file));
    }
    // That source has been compiled, so no kernel of it is skipped.
    let generated = inputs.iter().filter_map(|input| input.generated_source.as_ref()?.parent());
    let folders: HashSet<_> = generated.collect();
    sources.retain(|source| source.parent().is_none_or(|folder| !folders.contains(folder)));
    pair_cubins_with_ptx(inputs);
}

fn generated_source(file: &Path) -> Option<PathBuf> {
    let candidates = [file.with_extension("ttgir"), file.with_file_name("device_kernel.cu")];
    candidates.into_iter().find(|source| source.is_file())
}

/// Triton keeps a cubin's PTX beside it, and never loads that, so the two become one input.
fn pair_cubins_with_ptx(inputs: &mut Vec<Input>) {
    let is_cubin = |input: &&Input| input.variant.is_some() && matches!(input.kind, Kind::Cubin(_));
    let cubins = inputs.iter().filter(is_cubin);
    let mut sources: HashMap<_, _> =
        cubins.map(|it| (it.file.with_extension("ptx"), None)).collect();
    inputs.retain(|input| match sources.get_mut(&input.file) {
        Some(source) if matches!(input.kind, Kind::Printout(_)) => {
            *source = Some(Box::new(input.clone()));
            false
        }
        _ => true,
    });
    for cubin in inputs.iter_mut().filter(|input| matches!(input.kind, Kind::Cubin(_))) {
        cubin.ptx = sources.remove(&cubin.file.with_extension("ptx")).flatten();
    }
}

/// Such as `num_warps=4, num_stages=3, num_ctas=1, 5XQJ2B7A`, if the file or its folder is named by a hash.
fn variant(file: &Path) -> Option<String> {
    let names = file.iter().rev().take(2).filter_map(|name| name.to_str());
    let mut words = names.flat_map(|name| name.split(|c: char| !c.is_ascii_alphanumeric()));
    let is_hash = |word: &&str| {
        let is_hex = word.chars().all(|c| c.is_ascii_hexdigit());
        word.len() >= HASH_LENGTH && (is_hex || !word.contains(char::is_lowercase))
    };
    let hash = &words.find(is_hash)?[..SHOWN_LENGTH];
    let metadata = text::read(&file.with_extension("json")).ok();
    let metadata: Value =
        metadata.and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default();
    let options =
        OPTIONS.iter().filter_map(|name| Some(format!("{name}={}", metadata[name].as_u64()?)));
    Some(options.chain([hash.to_owned()]).join(", "))
}
