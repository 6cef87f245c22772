//! `#[kernel]`.
//!
//! The function is kept under a hidden name. Its own name goes to an entry when the crate is built for the GPU, and
//! to a launcher when it is built for the host. Both run the same [steps](Kernel::steps) in each thread.

use std::mem;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::{
    Attribute, Error, Ident, ItemFn, Lifetime, Result, ReturnType, Type, Visibility, ext::IdentExt,
};

use crate::{
    instance::Instance,
    options::Options,
    parameter::{self, Parameter, Setup, Source},
};

pub(crate) fn expand(options: TokenStream, mut function: ItemFn) -> Result<TokenStream> {
    let Options { bounds, instances } = Options::parse(options)?;
    let signature = function.sig.clone();
    if !matches!(signature.output, ReturnType::Default) {
        let message = "a kernel returns nothing: write its results to an `Output` or an atomic";
        return Err(Error::new_spanned(signature.output, message));
    }
    if signature.asyncness.is_some() || signature.abi.is_some() {
        let message = "a kernel is an ordinary function, with no `async` or `extern`";
        return Err(Error::new_spanned(signature.fn_token, message));
    }

    let docs: Vec<_> =
        function.attrs.iter().filter(|it| it.path().is_ident("doc")).cloned().collect();
    let visibility = mem::replace(&mut function.vis, Visibility::Inherited);
    function.sig.ident = format_ident!("__{}_body", signature.ident);
    parameter::strip_attributes(&mut function.sig);
    let mut tokens = quote! {
        #[inline(always)]
        #[allow(clippy::too_many_arguments, reason = "shared variables are parameters too")]
        #function
    };
    for instance in Instance::all(&signature, &instances)? {
        let (body, turbofish) = (&function.sig.ident, instance.turbofish());
        let safety = &signature.safety;
        let kernel = Kernel {
            docs: &docs,
            head: quote!(#visibility #safety),
            body: quote!(#body #turbofish),
            is_unsafe: matches!(safety, syn::Safety::Unsafe(_)),
            bounds: instance.fill_in(&bounds),
            parameters: Parameter::parse_all(instance.fill_in(&signature.inputs))?,
            name: instance.name,
        };
        tokens.extend([kernel.entry(), kernel.launcher()]);
    }
    Ok(tokens)
}

struct Kernel<'a> {
    docs: &'a [Attribute],
    /// What stands before `fn`.
    head: TokenStream,
    name: Ident,
    /// The path of the user's function.
    body: TokenStream,
    is_unsafe: bool,
    bounds: TokenStream,
    parameters: Vec<Parameter>,
}

/// Where the expansion finds the library.
fn library() -> TokenStream {
    quote!(::warplock_device::__private)
}

/// A local variable that the user's expressions cannot see.
fn local(name: impl std::fmt::Display) -> Ident {
    format_ident!("{}", name.to_string(), span = Span::mixed_site())
}

impl Kernel<'_> {
    fn entry(&self) -> TokenStream {
        let (Self { docs, head, name, .. }, library) = (self, library());
        let parameters = self.passed().map(|Parameter { name, ty, .. }| quote!(#name: #ty));
        let (definition, steps, mark) = (self.definition(), self.steps(), self.mark());
        quote! {
            #library::entry! {
                [#(#docs)* #head] #name(#(#parameters),*) {
                    #[unsafe(export_name = #mark)]
                    static __MARK: u8 = 0;

                    #definition
                    #steps
                }
            }
        }
    }

    fn launcher(&self) -> TokenStream {
        let (Self { docs, head, name, .. }, library) = (self, library());
        let lifetime = Lifetime::new("'launch", Span::call_site());
        let names: Vec<_> = self.passed().map(|parameter| &parameter.name).collect();
        let types = self.passed().map(|parameter| &parameter.ty);
        let bound_types: Vec<_> = self.passed().map(|it| it.borrowing_for(&lifetime)).collect();
        let (arguments, indices) = (local("arguments"), 0..names.len());
        let (definition, steps) = (self.definition(), self.steps());
        let (symbol, mark) = (name.unraw().to_string(), self.mark());
        quote! {
            #[cfg(not(target_arch = "nvptx64"))]
            #(#docs)*
            #[allow(clippy::too_many_arguments, reason = "they are the kernel's")]
            #head fn #name<#lifetime, __Machine: #library::Machine>(
                #(#names: impl #library::Argument<#lifetime, __Machine, #bound_types>),*
            ) -> #library::Call<#lifetime, __Machine> {
                #definition

                unsafe fn __thread(#arguments: &[#library::Bytes]) {
                    #(let #names: #types = unsafe { #arguments[#indices].read() };)*
                    #steps
                }

                let #arguments = [#(#library::Argument::pass(#names)),*];
                unsafe { #library::Call::new::<__Kernel>(#symbol, #mark, #arguments.into(), __thread) }
            }
        }
    }

    /// The type that holds what is known of the kernel when it is compiled.
    fn definition(&self) -> TokenStream {
        let (bounds, library) = (&self.bounds, library());
        let blocks = self.parameters.iter().filter(|it| matches!(it.source, Source::Block));
        let blocks = blocks.map(|parameter| &parameter.ty);
        let shared = self.shared().map(|(parameter, setup)| as_shared(parameter, setup));
        quote! {
            struct __Kernel;
            impl #library::Kernel for __Kernel {
                const SHAPE: #library::Shape =
                    #library::Shape::ANY #(.block(<#blocks as #library::BlockParameter>::SIZE))* #bounds;
                const NEEDS: #library::Needs = #library::Needs::NOTHING #(.and(#shared::NEEDS))*;
            }
        }
    }

    /// What each thread does, given the host's arguments. Every thread reaches each `unsafe` call here, once, which is
    /// what those ask for.
    fn steps(&self) -> TokenStream {
        let (body, library) = (&self.body, library());
        let [scope, share] = ["scope", "share"].map(local);
        let [mut prepare, mut open, mut write_back] = [(); 3].map(|()| TokenStream::new());
        let mut arguments = Vec::new();
        for (index, parameter) in self.parameters.iter().enumerate() {
            let Parameter { name, ty, .. } = parameter;
            let [value, storage, with] =
                ["value", "storage", "with"].map(|it| local(format!("{it}_{index}")));
            arguments.push(match &parameter.source {
                // Only `unsafe` code can follow it, so it needs no check.
                Source::Host if matches!(ty, Type::Ptr(_)) => name.to_token_stream(),
                Source::Host => {
                    open.extend(quote!(let #value = unsafe { <#ty as #library::Parameter>::in_global(#name) };));
                    value.to_token_stream()
                }
                Source::Block => {
                    open.extend(quote!(let mut #value = unsafe { <#ty as #library::BlockParameter>::block() };));
                    quote!(&mut #value)
                }
                Source::Shared(setup) => {
                    let (shared, Setup { value: setting, ty: setting_type }) = (as_shared(parameter, setup), &**setup);
                    prepare.extend(quote! {
                        // In a closure, where it cannot return from the kernel.
                        let #with: #setting_type = (|| #setting)();
                        let #storage = ::warplock_device::ptx::shared!(#shared::Storage);
                        unsafe { #shared::prepare(#storage, #with) };
                    });
                    open.extend(quote!(let #value = unsafe { #shared::open(#storage, #with, &#scope) };));
                    write_back.extend(quote!(#shared::write_back(#storage, #with, #share);));
                    value.to_token_stream()
                }
            });
        }
        let call = quote!(#body(#(#arguments),*));
        let call = if self.is_unsafe { quote!(unsafe { #call }) } else { call };
        quote! {
            let #scope = ();
            unsafe { #library::enter::<__Kernel>() };
            #prepare
            unsafe { #library::meet::<__Kernel>() };
            #open
            #call;
            unsafe { #library::leave::<__Kernel>(|#share| { #write_back }) };
        }
    }

    /// The symbol of a global that stands for the types of the parameters, as they are written. A launcher looks for
    /// it, and so notices code that was built from another version of the kernel.
    fn mark(&self) -> String {
        let types = self.passed().map(|parameter| parameter.ty.to_token_stream().to_string() + ",");
        // The two compilers may space the tokens differently.
        let text: String = types.collect::<String>().split_whitespace().collect();
        let fnv1a = text.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
        });
        format!("warplock_signature_{}_{fnv1a:016x}", self.name.unraw())
    }

    /// The parameters that the host passes.
    fn passed(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.is_from_host())
    }

    fn shared(&self) -> impl Iterator<Item = (&Parameter, &Setup)> {
        self.parameters.iter().filter_map(|parameter| match &parameter.source {
            Source::Shared(setup) => Some((parameter, &**setup)),
            _ => None,
        })
    }
}

fn as_shared(parameter: &Parameter, setup: &Setup) -> TokenStream {
    let (ty, with, library) = (&parameter.ty, &setup.ty, library());
    quote!(<#ty as #library::Shared<'_, #with>>)
}
