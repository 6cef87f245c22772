//! Reads the declarations of shared variables.

/// A variable in shared memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedVariable {
    /// Its name.
    pub symbol: String,
    /// Where it is declared.
    pub scope: Scope,
    /// How many shared variables the module declares before it.
    pub position: usize,
    /// In bytes.
    pub alignment: u32,
    /// `None` for dynamic shared memory, whose size the launch gives.
    pub bytes: Option<u32>,
}

/// What can name a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Other modules too: it is `.visible` or `.weak`.
    Program,
    /// Any function of the module.
    Module,
    /// The function that declares it.
    Function,
}

/// The variables of a statement such as `.shared .align 8 .b8 full[16], empty[16]`, numbered from `first_position`.
pub(super) fn declared(
    statement: &str,
    scope: Scope,
    first_position: usize,
) -> Vec<SharedVariable> {
    let Some((before, rest)) = statement.split_once(".shared") else { return Vec::new() };
    let is_exported = before.contains(".visible") || before.contains(".weak");
    let scope = if is_exported { Scope::Program } else { scope };
    let (mut alignment, mut lanes, mut bits) = (None, 1, None);
    let mut words = rest.split_ascii_whitespace().peekable();
    while let Some(word) = words.next_if(|word| word.starts_with('.')) {
        for modifier in word.split('.').skip(1) {
            let number = modifier.trim_start_matches(char::is_alphabetic).parse::<u32>().ok();
            match modifier {
                "align" => alignment = words.next().and_then(|it| it.parse().ok()),
                _ if modifier.starts_with('v') => lanes = number.unwrap_or(1),
                _ => bits = number,
            }
        }
    }
    let Some(element) = bits.and_then(|bits| lanes.checked_mul(bits / 8)) else {
        return Vec::new();
    };
    let declarators = words.collect::<String>();
    let variables = (first_position..).zip(declarators.split(',')).map(|(position, declarator)| {
        let mut parts = declarator.split('[');
        let symbol = parts.next().unwrap_or_default().to_owned();
        let bytes = parts.try_fold(element, |bytes, length| {
            bytes.checked_mul(length.strip_suffix(']')?.parse().ok()?)
        });
        let alignment = alignment.unwrap_or(element).max(1);
        SharedVariable { symbol, scope, position, alignment, bytes }
    });
    variables.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_gives_sizes_and_alignments() {
        let read = |statement| {
            let variables = declared(statement, Scope::Module, 0).into_iter();
            variables.map(|it| (it.symbol, it.alignment, it.bytes)).collect::<Vec<_>>()
        };
        let expected = [("a".into(), 8, Some(48)), ("b".into(), 8, Some(8))];
        assert_eq!(read(".shared .v2.u32 a[3][2], b"), expected);
        assert_eq!(read(".extern .shared .align 128 .b8 all[]"), [("all".into(), 128, None)]);
        assert_eq!(read(".global .b8 a[4]"), []);
    }
}
