//! Moves what `asm!` can write only inside a function to where PTX wants it.
//!
//! `warplock-device` marks such lines:
//!
//! ```text
//! .shared .align 4 .b8 counter[4]; // at file scope
//! // at the entry: .reqntid 256
//! ```

use itertools::Itertools;

/// Tells the library that its marked lines will be moved.
pub(super) const CFG: &str = "--cfg=warplock_toolchain";

const AT_FILE_SCOPE: &str = "// at file scope";
const AT_THE_ENTRY: &str = "// at the entry: ";

pub(super) fn hoist(assembly: &str) -> String {
    let mut lines = Vec::new();
    let mut declarations = Vec::new();
    let (mut header_end, mut body_start) = (0, 0);
    for line in assembly.lines() {
        if let Some(declaration) = line.strip_suffix(AT_FILE_SCOPE) {
            declarations.push(declaration.trim());
        } else if let Some(directive) = line.trim_start().strip_prefix(AT_THE_ENTRY) {
            if !directive.ends_with(" 0") {
                lines.insert(body_start, directive);
                body_start += 1;
            }
        } else {
            // LLVM indents every other brace, those of `asm!` included.
            if line == "{" {
                body_start = lines.len();
            }
            lines.push(line);
            if line.starts_with(".address_size") {
                header_end = lines.len();
            }
        }
    }
    lines.splice(header_end..header_end, declarations.into_iter().unique());
    lines.into_iter().flat_map(|line| [line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_declared_once_and_each_entry_gets_its_own_directives() {
        let uses = "\t{\n\t.shared .b8 x[4]; // at file scope\n\t}\n";
        let assembly = format!(
            ".address_size 64\n.entry a()\n{{\n{uses}\t// at the entry: .reqntid 0\n}}\n\
             .entry b()\n{{\n{uses}\t// at the entry: .maxntid 320\n\t// at the entry: .minnctapersm 2\n}}\n"
        );
        assert_eq!(
            hoist(&assembly),
            ".address_size 64\n.shared .b8 x[4];\n.entry a()\n{\n\t{\n\t}\n}\n\
             .entry b()\n.maxntid 320\n.minnctapersm 2\n{\n\t{\n\t}\n}\n"
        );
    }
}
