//! What stands in the brackets of `#[kernel(…)]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote_spanned};
use syn::{Expr, Ident, PathSegment, Result, Token, parenthesized, parse::Parser};

/// The keys that bound a launch. Each is a method of `Shape`, and they are called in this order.
const BOUNDS: [&str; 3] = ["max_threads", "blocks_per_sm", "cluster"];

pub(crate) struct Options {
    /// The calls of `Shape`'s methods.
    pub(crate) bounds: TokenStream,
    /// For a generic function, the name and the generic arguments of each kernel.
    pub(crate) instances: Vec<PathSegment>,
}

impl Options {
    pub(crate) fn parse(tokens: TokenStream) -> Result<Self> {
        let (mut bounds, mut instances) = ([const { None }; BOUNDS.len()], Vec::new());
        let parser = syn::meta::parser(|meta| {
            let key: &Ident = meta.path.require_ident()?;
            if key == "instances" {
                let list;
                parenthesized!(list in meta.input);
                instances.extend(
                    list.parse_terminated(<PathSegment as syn::parse::Parse>::parse, Token![,])?,
                );
                return Ok(());
            }
            let Some(place) = BOUNDS.iter().position(|bound| key == bound) else {
                return Err(meta.error(
                    "`#[kernel]` takes `max_threads`, `blocks_per_sm`, `cluster` and `instances`; \
                     for a block of a fixed size, take a parameter such as `&mut ThreadBlock<256>`",
                ));
            };
            let value: Expr = meta.value()?.parse()?;
            match bounds[place].replace(quote_spanned!(key.span()=> .#key(#value))) {
                Some(_) => Err(meta.error(format!("`{key}` is given twice"))),
                None => Ok(()),
            }
        });
        parser.parse2(tokens)?;
        Ok(Self { bounds: bounds.iter().map(ToTokens::to_token_stream).collect(), instances })
    }
}
