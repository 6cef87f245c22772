//! `#[derive(Portable)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, Meta, Result, Token, parse_quote, punctuated::Punctuated};

/// The representations that fix a layout. `align` and `packed` alone do not.
const LAYOUTS: [&str; 10] =
    ["C", "transparent", "u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64"];

pub(crate) fn expand(mut item: DeriveInput) -> Result<TokenStream> {
    let mut has_layout = false;
    for attribute in item.attrs.iter().filter(|attribute| attribute.path().is_ident("repr")) {
        let hints = attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)?;
        has_layout |= hints.iter().any(|hint| LAYOUTS.iter().any(|it| hint.path().is_ident(it)));
    }
    if !has_layout {
        let message = "add `#[repr(C)]`, so that the host and the GPU lay this type out alike";
        return Err(Error::new_spanned(&item.ident, message));
    }
    let fields: Vec<_> = match &item.data {
        Data::Struct(data) => data.fields.iter().collect(),
        Data::Enum(data) => data.variants.iter().flat_map(|variant| &variant.fields).collect(),
        Data::Union(data) => data.fields.named.iter().collect(),
    };
    for ty in fields.into_iter().map(|field| &field.ty) {
        let bound = parse_quote!(#ty: ::warplock_device::Portable);
        item.generics.make_where_clause().predicates.push(bound);
    }
    let (name, (parameters, arguments, bounds)) = (&item.ident, item.generics.split_for_impl());
    Ok(quote!(unsafe impl #parameters ::warplock_device::Portable for #name #arguments #bounds {}))
}
