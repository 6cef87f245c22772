//! Tells the forms of input apart by how they start. An extension only settles a doubt.

use std::path::Path;

use warplock_formats::{cubin::ELF_MAGIC, fatbin, ptx, text};
use warplock_sass::{has_instructions, is_listing};
use warplock_toolchain::Language;

use super::{MAX_BINARY_BYTES, MAX_LISTING_BYTES, bare_listing};

/// How a file is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// It is compiled or assembled.
    Source(Language),
    /// As what nvdisasm or cuobjdump printed: a listing, PTX modules or both.
    Printout,
    /// It is a cubin, or is searched for GPU code.
    Binary,
}

impl Form {
    /// That of a file that the user named.
    pub(super) fn of(name: &Path, head: &[u8]) -> Option<Self> {
        if is_binary(head) {
            return Some(Self::Binary);
        }
        let text = text::decode(head);
        let printout = bare_listing(&text);
        let source = |language: Language| language.fits(&text).then_some(Self::Source(language));
        let printout_if = |is_one: bool| is_one.then_some(Self::Printout);
        // Source may quote a listing or PTX, and a log may quote source.
        (Language::of_name(name).and_then(source))
            .or_else(|| source(Language::Ptx))
            .or_else(|| printout_if(starts_as_printout(&printout)))
            .or_else(|| source(Language::Rust))
            .or_else(|| printout_if(is_listing(&printout) && has_instructions(&printout)))
            .or_else(|| source(Language::Cargo))
            .or_else(|| source(Language::Cuda))
            .or_else(|| {
                printout_if(is_listing(&printout) || !ptx::modules(text.as_bytes()).is_empty())
            })
    }

    /// That of a file in a folder or an archive, if it is built code. A text that merely quotes some is not.
    pub(super) fn of_found(name: &Path, head: &[u8]) -> Option<Self> {
        // Such a file is owed an error if it is none.
        let claims_code =
            ["cubin", "fatbin", "ptx"].iter().any(|it| name.extension() == Some(it.as_ref()));
        let text = text::decode(head);
        let is_printout = || claims_code || ptx::is_module(&text) || starts_as_printout(&text);
        if is_binary(head) { Some(Self::Binary) } else { is_printout().then_some(Self::Printout) }
    }

    pub(super) fn limit(self) -> u64 {
        if self == Self::Binary { MAX_BINARY_BYTES } else { MAX_LISTING_BYTES }
    }
}

fn is_binary(head: &[u8]) -> bool {
    const ARCHIVE: &[u8] = b"!<arch>\n";
    // The first field of a program for Windows is the size of its stub's last page.
    const WINDOWS: [&[u8]; 2] = [b"MZ\x90\0", b"MZx\0"];
    [ELF_MAGIC, ARCHIVE, &fatbin::MAGIC].iter().chain(&WINDOWS).any(|magic| head.starts_with(magic))
}

/// Whether its first line is one that nvdisasm or cuobjdump starts with.
fn starts_as_printout(text: &str) -> bool {
    const STARTS: [&str; 5] =
        [".headerflags", ".target\tsm_", "code for sm_", "Fatbin elf code", "Fatbin ptx code"];
    let mut lines = text.lines().map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with("member "));
    first.is_some_and(|line| STARTS.iter().any(|start| line.starts_with(start)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = "code for sm_75\nFunction : spin\n/*0000*/ EXIT ;\n";
    const CUDA: Option<Form> = Some(Form::Source(Language::Cuda));

    fn form(name: &str, text: &str) -> Option<Form> {
        Form::of(name.as_ref(), text.as_bytes())
    }

    #[test]
    fn what_a_text_quotes_does_not_decide_its_form() {
        let kernel = "__global__ void k() {}\n";
        assert_eq!(form("k", &format!("/*\nFunction : spin\n*/\n{kernel}")), CUDA);
        assert_eq!(form("k", &format!("R\"(\n.version 8.0\n.target sm_75\n)\";\n{kernel}")), CUDA);
        assert_eq!(
            form("log", &format!("warning: unused\n  {kernel}{LISTING}")),
            Some(Form::Printout)
        );
    }

    #[test]
    fn an_extension_settles_a_doubt_and_no_more() {
        assert_eq!(
            form("k.cu", &format!("#if 0\n{LISTING}#endif\n__global__ void k() {{}}")),
            CUDA
        );
        assert_eq!(form("k.cu", LISTING), Some(Form::Printout));
    }

    #[test]
    fn a_manual_in_a_folder_is_not_code() {
        let found = |text: &str| Form::of_found("page.md".as_ref(), text.as_bytes());
        assert_eq!(
            (found(LISTING), found(&format!("# Example\n{LISTING}"))),
            (Some(Form::Printout), None)
        );
    }
}
