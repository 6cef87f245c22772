//! The names of functions, as people type them.

use wildmatch::WildMatch;

use crate::names::stable_name;

/// Stands for the middle of a name that was shortened.
pub const GAP: char = '…';

/// Whether a function pointer may lead to `symbol`, if the user has said where they lead.
pub(crate) fn is_callee(symbol: &str, wanted: Option<&str>) -> bool {
    wanted.is_none_or(|wanted| is_called(symbol, &stable_name(symbol), wanted))
}

/// Whether `wanted` is one of the function's names, or a pattern that one matches. Spaces do not count.
pub fn is_called(symbol: &str, demangled: &str, wanted: &str) -> bool {
    let unwrapped = demangled.trim_start_matches("void ").replace("(anonymous namespace)::", "");
    let instance = without_parameters(&unwrapped);
    let path = instance.split(['<', '(']).next().unwrap_or_default();
    let own = path.rfind("::").map_or(0, |at| at + "::".len());
    let names = [symbol, demangled, &unwrapped, instance, path, &instance[own..], &path[own..]];

    let wanted = wanted.replace(' ', "");
    let pattern = is_pattern(&wanted).then(|| WildMatch::new(&wanted.replace(GAP, "*")));
    let mut names = names.into_iter().map(|name| name.replace(' ', ""));
    names.any(|name| name == wanted || pattern.as_ref().is_some_and(|it| it.matches(&name)))
}

/// A template's arguments may have parentheses too.
fn without_parameters(name: &str) -> &str {
    let mut depth = 0;
    let opening = name.rmatch_indices(['(', ')']).find(|&(_, bracket)| {
        depth += if bracket == ")" { 1 } else { -1 };
        depth == 0
    });
    opening.filter(|_| name.ends_with(')')).map_or(name, |(at, _)| &name[..at])
}

/// A `*` that follows a type in brackets is a pointer, so that `k(int*)` does not name `k(int, int)` too.
fn is_pattern(name: &str) -> bool {
    name.contains([GAP, '?'])
        || name.ends_with('*')
        || name.split(['<', '(']).next().is_some_and(|path| path.contains('*'))
        || ["<*", ",*"].iter().any(|start| name.contains(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answers(name: &str) -> bool {
        is_called("_Z1x", "void gpu::push<S<int, (bool)1> >(int*, gpu::List)", name)
    }

    #[test]
    fn a_kernel_answers_to_each_form_of_its_name_and_to_no_part_of_one() {
        let names =
            ["_Z1x", "gpu::push<S<int,(bool)1>>", "push<S<int, (bool)1>>", "gpu::push", "push"];
        assert!(names.into_iter().all(answers));
        assert!(!["", "gpu", "pus", "List", "void"].into_iter().any(answers));
    }

    #[test]
    fn a_star_is_a_wildcard_unless_it_is_a_pointer() {
        assert!(
            ["*", "pu*", "*::p?sh", "push<*>", "push<S<int, *>>", "*List*"]
                .into_iter()
                .all(answers)
        );
        assert!(
            !["*pop*", "push<T*", "gpu::push<S<int, (bool)1> >(int*)"].into_iter().any(answers)
        );
    }
}
