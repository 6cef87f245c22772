//! The procedural macros of `warplock-device`, which exports and documents them.
//!
//! They only rearrange syntax. What a type may be used for is left to that crate's traits, so that aliases work and
//! errors point at the user's own words.

mod instance;
mod kernel;
mod options;
mod parameter;
mod portable;

use proc_macro::TokenStream;
use quote::quote;
use syn::{Error, parse_macro_input};

#[proc_macro_attribute]
#[expect(missing_docs, reason = "warplock-device has them, with examples that can use it")]
pub fn kernel(options: TokenStream, function: TokenStream) -> TokenStream {
    let function = parse_macro_input!(function);
    kernel::expand(options.into(), function).unwrap_or_else(Error::into_compile_error).into()
}

#[proc_macro_derive(Portable)]
#[expect(missing_docs, reason = "as for `kernel`")]
pub fn portable(item: TokenStream) -> TokenStream {
    portable::expand(parse_macro_input!(item)).unwrap_or_else(Error::into_compile_error).into()
}

/// This crate's files, as an array of names and texts. An installed `warplock` builds it from those.
#[doc(hidden)]
#[proc_macro]
pub fn sources(_: TokenStream) -> TokenStream {
    macro_rules! files {
        ($($name:literal),*) => { [$(($name, include_str!($name))),*] };
    }
    let files =
        files!["instance.rs", "kernel.rs", "lib.rs", "options.rs", "parameter.rs", "portable.rs"];
    let files = files.map(|(name, text)| quote!((#name, #text)));
    quote!([#(#files),*]).into()
}
