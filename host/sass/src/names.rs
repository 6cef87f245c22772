//! Symbols as people read them.

/// Demangles a C++ or Rust symbol, without Rust's hash. Any other symbol is returned as it is.
pub fn demangle(symbol: &str) -> String {
    // Rust's legacy scheme is a subset of C++'s, told apart by the hash that ends it.
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        let plain = format!("{rust:#}");
        if symbol.starts_with("_R") || plain != rust.to_string() {
            return plain;
        }
    }
    let cpp =
        symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok());
    cpp.flatten().unwrap_or_else(|| symbol.to_owned())
}

/// A callee's name, without the parts that change from build to build.
pub(crate) fn stable_name(symbol: &str) -> String {
    // ptxas writes `$kernel$callee` for a private copy and `callee$7` for a clone.
    let mut parts = symbol.rsplit('$').filter(|part| part.parse::<u32>().is_err());
    let name = match symbol.find("$_ZN") {
        Some(at) if symbol.contains("$LT$") => demangle(&symbol[at + 1..]),
        _ if symbol.contains("$LT$") => demangle(symbol),
        _ => demangle(parts.next().unwrap_or(symbol)),
    };
    let path = name.split("::").filter(|part| !part.starts_with("_INTERNAL_"));
    path.collect::<Vec<_>>().join("::")
}

/// A variable's name, without the function or the namespace that it is declared in.
pub(crate) fn variable_name(symbol: &str) -> String {
    // Code for the linker has `$__name__7` for a function's own variable.
    let local = symbol.strip_prefix("$__").and_then(|it| it.rsplit_once("__"));
    let path = demangle(local.map_or(symbol, |(name, _)| name));
    path.rsplit("::").next().unwrap_or_default().to_owned()
}

/// Whether the driver supplies this function. None of those waits for the caller's threads.
pub(crate) fn is_from_driver(name: &str) -> bool {
    let is_of_family = |prefix| {
        name.strip_prefix(prefix).is_some_and(|rest: &str| rest.starts_with(char::is_uppercase))
    };
    ["vprintf", "malloc", "free", "__assertfail", "__profile"].contains(&name)
        || name.starts_with("__cuda")
        || ["cuda", "cnp"].into_iter().any(is_of_family)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn demangles_both_languages() {
        assert_eq!(demangle("_ZN2ns4lockEPi"), "ns::lock(int*)");
        assert_eq!(demangle("_ZN4spin4lock17h0123456789abcdefE"), "spin::lock");
        assert_eq!(demangle("count"), "count");
        assert_eq!(demangle("f"), "f");
    }

    #[test]
    fn a_variable_has_the_name_that_it_was_declared_with() {
        for symbol in ["full", "_ZN2ns4fullE", "_ZZ1kPiE4full_0", "$___ZZ1kPiE4full__366"] {
            assert_eq!(variable_name(symbol), "full", "{symbol}");
        }
    }

    #[test]
    fn callees_lose_hashes_and_copy_numbers() {
        assert_eq!(stable_name("$_Z1kPi$_Z4lockPi"), "lock(int*)");
        assert_eq!(stable_name("_Z4lockPi$7"), "lock(int*)");
        assert_eq!(stable_name("$__internal_3_$__cuda_sm20_div_u64"), "__cuda_sm20_div_u64");
        assert_eq!(stable_name("$k$_ZN1a10M$LT$T$GT$4with17h0123456789abcdefE"), "a::M<T>::with");
        assert_eq!(
            stable_name("_ZN34_INTERNAL_b4e0ef28_8_locks_cu_spin9atomicCASEPiii"),
            "atomicCAS(int*, int, int)"
        );
    }
}
