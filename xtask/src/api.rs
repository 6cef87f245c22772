//! `cargo xtask api`.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anstream::eprintln;
use anyhow::{Result, ensure};
use fs_err as fs;
use itertools::Itertools;
use rustdoc_types::{Attribute, Crate, Id, ItemEnum, StructKind, VariantKind};
use warplock_toolchain::Toolchain;

use crate::root;

const HOST_CRATES: [&str; 5] =
    ["warplock-device", "warplock-gpu", "warplock-review", "warplock-sass", "warplock-toolchain"];
/// The device crate has other items on a GPU, and others again on a legacy one.
const GPU_TARGETS: [&str; 2] = ["sm_52", "sm_90"];

/// Check that every public item of every release is still there, as it was
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Store today's items as those of this new release
    #[arg(long, value_name = "VERSION")]
    record: Option<String>,
}

impl Args {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let releases = root().join("releases");
        let mut is_kept = true;
        for (name, json) in document()? {
            let (Listing { items, aliases }, file) =
                (listing(&json)?, Path::new("api").join(name).with_extension("txt"));
            let today = items.iter().map(|line| respelt(line, &aliases)).collect();
            if let Some(version) = &self.record {
                let file = releases.join(version).join(&file);
                ensure!(!file.exists(), "{version} is released, and its record never changes");
                fs::create_dir_all(releases.join(version).join("api"))?;
                fs::write(file, items.iter().join("\n") + "\n")?;
            }
            for release in fs::read_dir(&releases)? {
                let release = release?;
                if release.file_type()?.is_dir() {
                    let released = fs::read_to_string(release.path().join(&file))?;
                    for lost in
                        released.lines().filter(|line| !is_among(&respelt(line, &aliases), &today))
                    {
                        eprintln!("error: {} had `{lost}`", release.file_name().display());
                        is_kept = false;
                    }
                }
            }
        }
        if !is_kept {
            eprintln!(
                "help: put each back as it was, deprecate it, and add the new form beside it"
            );
        }
        Ok(if is_kept { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// No program can tell that a struct's one private field had no name, so that may change.
fn is_among(released: &str, items: &BTreeSet<String>) -> bool {
    let opaque = released.strip_suffix("(_)").filter(|_| released.starts_with("pub struct "));
    items.contains(released) || opaque.is_some_and(|name| items.contains(name))
}

/// Runs rustdoc, and returns each listing's name with the JSON that it is made from.
fn document() -> Result<Vec<(String, PathBuf)>> {
    let folder = root().join("target/api");
    let rustdoc = |mut cargo: Command, name: &str, crates: &[&str]| -> Result<()> {
        cargo.current_dir(root()).args(["doc", "--quiet", "--no-deps", "--lib"]);
        cargo.args(crates.iter().map(|name| format!("--package={name}")));
        // JSON is a nightly output of rustdoc's.
        cargo.env("RUSTC_BOOTSTRAP", "1").env("CARGO_TARGET_DIR", folder.join(name));
        let for_gpu = cargo.get_envs().find(|(name, _)| *name == "CARGO_ENCODED_RUSTFLAGS");
        let for_gpu = for_gpu.and_then(|(_, flags)| flags?.to_str());
        let flags = for_gpu.into_iter().chain(["-Zunstable-options", "-wjson"]).join("\x1f");
        cargo.env("CARGO_ENCODED_RUSTDOCFLAGS", flags);
        ensure!(cargo.status()?.success(), "rustdoc failed for {name}");
        Ok(())
    };

    rustdoc(Command::new(env!("CARGO")), "host", &HOST_CRATES)?;
    let json = |name: &str| folder.join(format!("host/doc/{}.json", name.replace('-', "_")));
    let mut listings = HOST_CRATES.map(|name| (name.to_owned(), json(name))).to_vec();
    for target in GPU_TARGETS {
        rustdoc(Toolchain::new()?.cargo(target.parse()?)?, target, &["warplock-device"])?;
        let json = folder.join(target).join("nvptx64-nvidia-cuda/doc/warplock_device.json");
        listings.push((format!("warplock-device-{target}"), json));
    }
    Ok(listings)
}

struct Listing {
    /// A line for each thing that a program may rely on.
    items: BTreeSet<String>,
    /// From each public path of a type or a trait to its first. Which of them a line has depends on the order of
    /// the modules.
    aliases: HashMap<String, String>,
}

fn listing(json: &Path) -> Result<Listing> {
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    let documented: Crate = serde_json::from_str(&fs::read_to_string(json)?)?;
    let lines = api.items().flat_map(|item| {
        let members = closed_members(&documented, item.id());
        [Some(item.to_string()), members.map(|members| format!("{item} {{ {members} }}"))]
    });
    // Nobody can name these traits on stable Rust.
    let is_unstable =
        |line: &str| ["::Freeze ", "::UnsafeUnpin "].iter().any(|it| line.contains(it));
    // That a type lacks an auto trait is no promise.
    let is_promise = |line: &String| !is_unstable(line) && !line.contains(" !core::");
    let is_type = |id: &Id| {
        documented.index.get(id).is_some_and(|item| {
            matches!(item.inner, ItemEnum::Struct(_) | ItemEnum::Enum(_) | ItemEnum::Trait(_))
        })
    };
    let paths = api.items().filter(|item| is_type(&item.id())).filter_map(|item| {
        let path = words(&item.to_string()).into_iter().find(|word| word.contains("::"))?;
        Some((item.id(), path.trim_end_matches(':').to_owned()))
    });
    let aliases = paths.into_group_map().into_values().flat_map(|paths| {
        let first = paths.iter().min().cloned().unwrap_or_default();
        paths.into_iter().map(move |path| (path, first.clone()))
    });
    Ok(Listing { items: lines.flatten().filter(is_promise).collect(), aliases: aliases.collect() })
}

/// The paths in a line, and what lies between them.
fn words(line: &str) -> Vec<String> {
    let is_of_path = |c: &char| c.is_alphanumeric() || matches!(c, '_' | ':');
    line.chars().chunk_by(is_of_path).into_iter().map(|(_, word)| word.collect()).collect()
}

/// A path that is gone is no alias, and so its lines are still missed.
fn respelt(line: &str, aliases: &HashMap<String, String>) -> String {
    let respell = |word: String| {
        let ends = word.match_indices(':').map(|(end, _)| end).chain([word.len()]);
        let mut known =
            ends.filter_map(|end| Some(aliases.get(&word[..end])?.clone() + &word[end..]));
        known.next().unwrap_or_else(|| word.clone())
    };
    words(line).into_iter().map(respell).collect()
}

/// The members that a program must list in full, so that one more would break it: the variants that it
/// matches, the fields that it builds a value from, or the items that it implements.
fn closed_members(documented: &Crate, id: Id) -> Option<String> {
    let item = documented.index.get(&id)?;
    let is_required = |id: &Id| match &documented.index[id].inner {
        ItemEnum::Function(function) => !function.has_body,
        ItemEnum::AssocConst { value, .. } => value.is_none(),
        _ => true,
    };
    let members: Vec<Id> = match &item.inner {
        _ if item.attrs.contains(&Attribute::NonExhaustive) => return None,
        ItemEnum::Enum(of) if !of.has_stripped_variants => of.variants.clone(),
        ItemEnum::Struct(of) => match &of.kind {
            StructKind::Plain { fields, has_stripped_fields: false } => fields.clone(),
            _ => return None,
        },
        ItemEnum::Variant(of) => match &of.kind {
            VariantKind::Struct { fields, has_stripped_fields: false } => fields.clone(),
            _ => return None,
        },
        ItemEnum::Trait(of) => of.items.iter().copied().filter(is_required).collect(),
        _ => return None,
    };
    Some(members.iter().filter_map(|id| documented.index[id].name.as_ref()).sorted().join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_the_same_by_each_path_that_it_still_has() {
        let aliases = HashMap::from([("a::y::T".to_owned(), "a::x::T".to_owned())]);
        assert_eq!(
            respelt("pub fn a::y::T::f<S: a::y::T>(a::y::Tail, a::z::T)", &aliases),
            "pub fn a::x::T::f<S: a::x::T>(a::y::Tail, a::z::T)"
        );
    }

    #[test]
    fn only_a_private_field_may_gain_a_name() {
        let is_kept = |released, today: &str| is_among(released, &[today.to_owned()].into());
        assert!(is_kept("pub struct a::B(_)", "pub struct a::B"));
        assert!(!is_kept("pub struct a::B(pub u32)", "pub struct a::B"));
        assert!(!is_kept("pub struct a::B", "pub struct a::B(_)"));
    }
}
