//! A kernel's parameters, by where their values come from.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident};
use syn::{
    Attribute, Error, Expr, FnArg, GenericArgument, Ident, Lifetime, Meta, Pat, PathArguments,
    Result, Signature, Token, Type, parse::Parser, parse_quote, punctuated::Punctuated,
};

pub(crate) struct Parameter {
    pub(crate) name: Ident,
    pub(crate) ty: Type,
    pub(crate) source: Source,
}

pub(crate) enum Source {
    /// The launch gives it.
    Host,
    /// It is a `&mut`, which only the block can be.
    Block,
    /// It is marked `#[shared]`.
    Shared(Box<Setup>),
}

/// The value that a shared variable is set up with, and its type.
pub(crate) struct Setup {
    pub(crate) value: Expr,
    pub(crate) ty: Type,
}

fn is_shared(attribute: &Attribute) -> bool {
    attribute.path().is_ident("shared")
}

/// Takes each `#[shared]` out, which the compiler does not know. A parameter that one names counts as used.
pub(crate) fn strip_attributes(signature: &mut Signature) {
    let inputs = signature.inputs.iter_mut().filter_map(|input| match input {
        FnArg::Typed(input) => Some(input),
        FnArg::Receiver(_) => None,
    });
    let mut inputs: Vec<_> = inputs.collect();
    let shared = inputs.iter_mut().flat_map(|input| input.attrs.extract_if(.., |it| is_shared(it)));
    let words: Vec<_> = shared
        .filter_map(|attribute| Some(attribute.meta.require_list().ok()?.tokens.clone()))
        .flat_map(|tokens| tokens.into_iter().map(|token| token.to_string()))
        .collect();
    for input in inputs {
        if matches!(&*input.pat, Pat::Ident(name) if words.contains(&name.ident.to_string())) {
            input
                .attrs
                .push(parse_quote!(#[allow(unused_variables, reason = "an attribute uses it")]));
        }
    }
}

impl Parameter {
    pub(crate) fn parse_all(tokens: TokenStream) -> Result<Vec<Self>> {
        let mut parameters = Vec::new();
        let mut shared = Vec::new();
        for (index, input) in
            Punctuated::<FnArg, Token![,]>::parse_terminated.parse2(tokens)?.into_iter().enumerate()
        {
            let FnArg::Typed(input) = input else {
                return Err(Error::new_spanned(
                    input,
                    "a kernel is a free function, with no `self`",
                ));
            };
            let name = match *input.pat {
                Pat::Ident(pattern) => pattern.ident,
                _ => format_ident!("argument_{index}", span = Span::mixed_site()),
            };
            let ty = ungrouped(*input.ty);
            let source = match (input.attrs.into_iter().find(is_shared), &ty) {
                (Some(attribute), _) => {
                    shared.push((index, attribute));
                    Source::Shared(Box::new(Setup {
                        value: parse_quote!(()),
                        ty: parse_quote!(()),
                    }))
                }
                (None, Type::Reference(reference)) if reference.mutability.is_some() => {
                    Source::Block
                }
                (None, _) => Source::Host,
            };
            parameters.push(Self { name, ty, source });
        }
        // A shared variable may name a parameter that follows it.
        for (index, attribute) in shared {
            if let Some(setup) = Setup::parse(&attribute, &parameters)? {
                parameters[index].source = Source::Shared(Box::new(setup));
            }
        }
        Ok(parameters)
    }

    pub(crate) fn is_from_host(&self) -> bool {
        matches!(self.source, Source::Host)
    }

    /// Its type, with what it borrows named `lifetime`. A bound can elide none.
    pub(crate) fn borrowing_for(&self, lifetime: &Lifetime) -> Type {
        let is_elided = |lifetime: &Lifetime| lifetime.ident == "_";
        let mut ty = self.ty.clone();
        match &mut ty {
            Type::Reference(reference) if reference.lifetime.as_ref().is_none_or(is_elided) => {
                reference.lifetime = Some(lifetime.clone());
            }
            Type::Path(path) => {
                if let Some(last) = path.path.segments.last_mut()
                    && let PathArguments::AngleBracketed(list) = &mut last.arguments
                {
                    match list.args.first_mut() {
                        Some(GenericArgument::Lifetime(own)) if is_elided(own) => {
                            *own = lifetime.clone();
                        }
                        Some(GenericArgument::Lifetime(_)) => {}
                        _ if OUTPUTS.iter().any(|output| last.ident == output) => {
                            list.args.insert(0, GenericArgument::Lifetime(lifetime.clone()));
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        ty
    }
}

/// The library's parameters whose lifetime is usually not written.
const OUTPUTS: [&str; 3] = ["Output", "OutputRows", "OutputTiles"];

impl Setup {
    fn parse(attribute: &Attribute, parameters: &[Parameter]) -> Result<Option<Self>> {
        if matches!(attribute.meta, Meta::Path(_)) {
            return Ok(None);
        }
        let mut setup = None;
        attribute.parse_nested_meta(|meta| {
            setup = Some(if meta.path.is_ident("count") {
                Self { value: meta.value()?.parse()?, ty: parse_quote!(u32) }
            } else if meta.path.is_ident("of") {
                // No expression will do, since every thread must get the same value.
                let name: Ident = meta.value()?.parse()?;
                let parameter = parameters.iter().find(|it| it.is_from_host() && it.name == name);
                let missing = || Error::new_spanned(&name, "name a parameter that the host passes");
                let ty = parameter.ok_or_else(missing)?.ty.clone();
                Self { value: syn::parse2(name.to_token_stream())?, ty }
            } else {
                return Err(meta.error("`#[shared]` takes `count = NUMBER` or `of = PARAMETER`"));
            });
            Ok(())
        })?;
        Ok(setup)
    }
}

/// A type that came through a `macro_rules!` is in invisible brackets.
fn ungrouped(ty: Type) -> Type {
    match ty {
        Type::Group(group) => ungrouped(*group.elem),
        ty => ty,
    }
}
