//! Makes each page the documentation of a module, so that a new page cannot be forgotten.

use std::{env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=.");
    let mut modules = String::new();
    for entry in fs::read_dir(env::var("CARGO_MANIFEST_DIR")?)? {
        let path = entry?.path();
        if let Some(page) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".md")) {
            modules +=
                &format!("#[doc = include_str!({path:?})] mod {} {{}}\n", page.replace('-', "_"));
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("pages.rs"), modules)?)
}
