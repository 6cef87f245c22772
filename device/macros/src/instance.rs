//! One kernel that is made of a function: the function itself, or a generic one with its arguments filled in.

use proc_macro2::{Delimiter, Group, Spacing, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Error, GenericParam, Ident, PathArguments, PathSegment, Result, Signature};

pub(crate) struct Instance {
    pub(crate) name: Ident,
    /// Each generic parameter, with its argument.
    arguments: Vec<(Ident, TokenStream)>,
}

impl Instance {
    pub(crate) fn all(signature: &Signature, listed: &[PathSegment]) -> Result<Vec<Self>> {
        let name = &signature.ident;
        let parameters = signature.generics.params.iter().map(|parameter| match parameter {
            GenericParam::Type(parameter) => Ok(&parameter.ident),
            GenericParam::Const(parameter) => Ok(&parameter.ident),
            GenericParam::Lifetime(_) => {
                Err(Error::new_spanned(parameter, "a kernel has no named lifetimes: leave it out"))
            }
        });
        let parameters = parameters.collect::<Result<Vec<_>>>()?;
        match (listed, &*parameters) {
            ([], []) => Ok(vec![Self { name: name.clone(), arguments: Vec::new() }]),
            ([], _) => Err(Error::new_spanned(
                &signature.generics,
                format!(
                    "list the kernels to make of a generic function: `#[kernel(instances({name}_f32<f32>))]`"
                ),
            )),
            _ => listed.iter().map(|listed| Self::new(listed, &parameters)).collect(),
        }
    }

    fn new(listed: &PathSegment, parameters: &[&Ident]) -> Result<Self> {
        match &listed.arguments {
            PathArguments::AngleBracketed(list) if list.args.len() == parameters.len() => {
                let names = parameters.iter().copied().cloned();
                let arguments = names.zip(list.args.iter().map(ToTokens::to_token_stream));
                Ok(Self { name: listed.ident.clone(), arguments: arguments.collect() })
            }
            _ => Err(Error::new_spanned(
                listed,
                format!(
                    "an instance is a name and the function's {} generic argument(s), as in `sum_f32<f32>`",
                    parameters.len()
                ),
            )),
        }
    }

    pub(crate) fn turbofish(&self) -> TokenStream {
        let arguments = self.arguments.iter().map(|(_, argument)| argument);
        quote!(::<#(#arguments),*>)
    }

    /// `tokens`, with each generic parameter replaced by its argument.
    pub(crate) fn fill_in(&self, tokens: impl ToTokens) -> TokenStream {
        // After `::` or `.`, a name is that of a member.
        let (mut is_member, mut is_joined_colon) = (false, false);
        let filled = tokens.into_token_stream().into_iter().map(|token| {
            let filled = match &token {
                TokenTree::Ident(name) if !is_member => {
                    let argument = self.arguments.iter().find(|(parameter, _)| parameter == name);
                    argument.map(|(_, argument)| Group::new(Delimiter::None, argument.clone()))
                }
                TokenTree::Group(group) => {
                    Some(Group::new(group.delimiter(), self.fill_in(group.stream())))
                }
                _ => None,
            };
            let mark = match &token {
                TokenTree::Punct(mark) => Some((mark.as_char(), mark.spacing())),
                _ => None,
            };
            is_member = is_joined_colon || mark == Some(('.', Spacing::Alone));
            is_joined_colon = mark == Some((':', Spacing::Joint));
            match filled {
                Some(mut group) => {
                    group.set_span(token.span());
                    group.into()
                }
                None => token,
            }
        });
        filled.collect()
    }
}
