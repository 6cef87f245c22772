//! Reads the names of a kernel's parameters from its definition, since compilers leave them out of the code.

use itertools::Itertools;

use crate::{
    KernelReview, Review,
    sources::{Place, Sources},
};

/// Triton adds up to two pointers to scratch memory after a kernel's own parameters.
const ADDED_BY_TRITON: usize = 2;
/// Words of C++ that neither are a parameter's name nor, alone, its type.
const QUALIFIERS: [&str; 7] =
    ["const", "volatile", "struct", "typename", "__restrict", "__restrict__", "__grid_constant__"];
/// Words that end the type of a parameter which has no name.
const TYPES: [&str; 5] = ["char", "short", "int", "long", "double"];

type Names = Vec<Option<String>>;

impl Review {
    /// Has the findings call parameters by their names. That follows the cache of verdicts, as a new name changes no code.
    pub(crate) fn name_parameters(&mut self) {
        let sources = Sources::of(self);
        let all = self.kernels.iter().map(|kernel| names(kernel, &sources)).collect_vec();
        for (kernel, names) in self.kernels.iter_mut().zip(all) {
            kernel.analysis.name_parameters(&names.unwrap_or_default());
        }
    }
}

/// Those of the last definition up to the kernel's first line that has as many parameters as its code.
fn names(kernel: &KernelReview, sources: &Sources<'_>) -> Option<Names> {
    let entry = kernel.cited.get(&0)?;
    let place = match &kernel.generated_source {
        Some(file) => Place { file: file.clone(), line: u32::MAX },
        None => Place::in_kernel(kernel, entry)?,
    };
    let is = |extension: &str| place.file.extension().is_some_and(|it| it == extension);
    // A compiler for Python drops some parameters and expands others.
    let text = sources.whole_file(&place.file).filter(|_| !is("py"))?;
    let line_end: usize = text.split_inclusive('\n').take(place.line as usize).map(str::len).sum();
    let count = kernel.analysis.parameter_count();
    let added = if is("ttgir") { ADDED_BY_TRITON } else { 0 };
    let fitting = definitions(&text, plain_name(kernel.name())?)
        .filter(|(_, names)| (names.len()..=names.len() + added).contains(&count));
    let (_, names) =
        fitting.min_by_key(|&(start, _)| (start >= line_end, start.abs_diff(line_end)))?;
    Some(names)
}

/// `gemm` for `void ns::gemm<64>(float*)`.
fn plain_name(demangled: &str) -> Option<&str> {
    let mut depth = 0;
    let outermost = demangled.split_inclusive(['<', '>', '(', ')']).filter(|part| {
        let is_outside = depth == 0;
        depth += i32::from(part.ends_with(['<', '('])) - i32::from(part.ends_with(['>', ')']));
        is_outside
    });
    outermost.flat_map(words).last()
}

/// Where each function that is called `name` starts, and the names of its parameters.
fn definitions<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = (usize, Names)> + 'a {
    text.match_indices(name).filter_map(|(start, _)| {
        let list = text[start + name.len()..].trim_start().strip_prefix('(')?;
        let (parameters, rest) =
            split_list(list).filter(|_| !text[..start].ends_with(is_in_word))?;
        let has_body = rest.matches(['{', ';', ')', '(']).next() == Some("{");
        has_body.then(|| (start, parameters.iter().map(|it| name_of(it)).collect()))
    })
}

/// The parameters before the closing parenthesis, without their comments, and the text after it.
fn split_list(mut rest: &str) -> Option<(Vec<String>, &str)> {
    let (mut parameters, mut parameter, mut depth) = (Vec::new(), String::new(), 0_u32);
    loop {
        let mut chars = rest.chars();
        let (first, after) = (chars.next()?, chars.as_str());
        rest = match first {
            '/' if after.starts_with('/') => after.split_once('\n')?.1,
            '/' if after.starts_with('*') => after.split_once("*/")?.1,
            // Which parameters the preprocessor kept is not known.
            '#' if after.starts_with("if") => return None,
            ',' | ')' if depth == 0 => {
                parameters.push(std::mem::take(&mut parameter));
                if first == ')' {
                    parameters.retain(|it| !it.trim().is_empty());
                    return Some((parameters, after));
                }
                after
            }
            _ => {
                depth += u32::from("([{<".contains(first));
                depth = depth.checked_sub(u32::from(")]}>".contains(first)))?;
                parameter.push(first);
                after
            }
        };
    }
}

/// The name in `const float *in = nullptr` of C++, `mut n: u32` of Rust, or `%n: i32` of Triton's IR.
fn name_of(parameter: &str) -> Option<String> {
    let parameter = parameter.replace("::", "_");
    if let Some((pattern, _)) = parameter.split_once(':') {
        return words(pattern).last().map(str::to_owned);
    }
    let declaration = parameter.split(['=', '[']).next()?.trim_end();
    let words = words(declaration).filter(|word| !QUALIFIERS.contains(word)).collect_vec();
    match words[..] {
        [_, .., name] if declaration.ends_with(name) && !TYPES.contains(&name) => Some(name.into()),
        _ => None,
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_in_word(c)).filter(|word| !word.is_empty())
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vec<String> {
        let show = |names: Names| names.iter().map(|it| it.as_deref().unwrap_or("?")).join(" ");
        definitions(text, "k").map(|(_, names)| show(names)).collect()
    }

    #[test]
    fn a_definition_is_read_in_each_language() {
        let cpp = "void k(int a); void check(int b) { if (k(b)) {} }
            void k(const T<1, 2> *__restrict__ in, /* x, y */ int n = f(1, 2), // z)
                   const a::B, unsigned int, T<int>, float rows[2]) {}";
        assert_eq!(read(cpp), ["in n ? ? ? rows"]);
        assert_eq!(read("fn k(mut n: u32, out: &[a::B<u8, 2>],) {}"), ["n out"]);
        let ir = r#"tt.func @k(%x: !tt.ptr<f32, 1> {tt.a = 16 : i32} loc("x"(#loc)), %n: i32) attributes {"#;
        assert_eq!(read(ir), ["x n"]);
        assert_eq!(read("void k(int a,\n#if X\nint b\n#else\nint c\n#endif\n) {} k(,"), [""; 0]);
    }

    #[test]
    fn a_kernel_is_defined_under_the_last_word_of_its_name() {
        for name in ["k", "ns::k(int)", "void (anonymous namespace)::k<a::B<(int)1> >(a::B<1>*)"] {
            assert_eq!(plain_name(name), Some("k"), "{name}");
        }
    }
}
