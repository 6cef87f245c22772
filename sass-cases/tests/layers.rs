//! The checker's modules use only those of their own layer and the layers before, as `docs/checker.md` lists them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The files of a module, without its tests.
fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        _ if path.file_stem().is_some_and(|name| name == "tests") => Vec::new(),
        Ok(folder) => folder.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

#[test]
fn no_module_uses_a_later_layer() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let sources = root.join("host/sass/src");
    let [page, lib] = [root.join("docs/checker.md"), sources.join("lib.rs")]
        .map(|file| fs::read_to_string(file).unwrap());

    let section = page.split("\n## ").find(|section| section.starts_with("Layers")).unwrap();
    let rows = section.lines().filter(|line| line.starts_with("| `"));
    let modules = rows.enumerate().flat_map(|(layer, row)| {
        words(row.split('|').nth(1).unwrap()).map(move |name| (name, layer))
    });
    let modules: BTreeMap<_, _> = modules.collect();
    let declared = lib.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
    assert_eq!(
        modules.keys().copied().collect_vec(),
        declared.filter(|&name| name != "testing").collect_vec()
    );

    let mut layers = modules.clone();
    for export in lib.lines().filter_map(|line| line.strip_prefix("pub use ")) {
        // What comes from another crate is below every layer.
        let layer = modules.get(words(export).next().unwrap()).copied().unwrap_or_default();
        layers.extend(words(export).map(|name| (name, layer)));
    }
    for (module, &own) in &modules {
        for file in files(&sources.join(module)) {
            let text = fs::read_to_string(&file).unwrap();
            let code = text
                .lines()
                .take_while(|line| *line != "mod tests {")
                .filter(|line| !line.trim().starts_with("//"))
                .join(" ");
            for path in code.split("crate::").skip(1) {
                let names = path
                    .strip_prefix('{')
                    .map_or(words(path).next(), |list| list.split('}').next());
                for name in words(names.unwrap()) {
                    assert!(layers[name] <= own, "{} uses `{name}`", file.display());
                }
            }
        }
    }
}
