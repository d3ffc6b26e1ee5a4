//! `#[bprop]`

mod ast;
mod expand;
mod valid;

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Error, Item, ItemFn};

use crate::syntax::error_type;

pub fn expand(options: TokenStream, item: Item) -> TokenStream {
    let Item::Fn(function) = item else {
        let message = "`#[bprop]` goes on a function: write `fn rule(x: Node, dout: Node) -> Grads`";
        let error = Error::new(Span::call_site(), message).into_compile_error();
        return quote!(#error #item);
    };
    let checked = ast::Rule::parse(options, function.clone()).and_then(|rule| {
        valid::check(&rule)?;
        Ok(rule)
    });
    checked.map_or_else(|error| stub(&function, error), expand::rule)
}

fn stub(function: &ItemFn, error: Error) -> TokenStream {
    let (vis, ident, error) = (&function.vis, &function.sig.ident, error_type(error));
    quote! {
        #[allow(non_upper_case_globals)]
        #vis const #ident: #error = loop {};
    }
}
