//! `#[primitive]`

mod ast;
mod construct;
mod expand;
mod options;
mod rule_types;
mod valid;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, Fields, Item, ItemStruct};

use crate::syntax::error_type;

pub fn expand(options: TokenStream, item: Item) -> TokenStream {
    let Item::Struct(item) = item else {
        let error = Error::new_spanned(&item, "`#[primitive]` goes on a struct, whose fields are the attributes");
        let error = error.into_compile_error();
        return quote!(#error #item);
    };
    let checked = ast::Primitive::parse(options, item.clone()).and_then(|primitive| {
        valid::check(&primitive)?;
        Ok(primitive)
    });
    checked.map_or_else(|error| stub(&item, error), |primitive| expand::primitive(&primitive))
}

fn stub(item: &ItemStruct, error: Error) -> TokenStream {
    let (ItemStruct { vis, ident, .. }, error) = (item, error_type(error));
    let value = matches!(item.fields, Fields::Unit).then(|| {
        quote! {
            #[allow(non_upper_case_globals)]
            #vis const #ident: #ident = loop {};
        }
    });
    quote! {
        #vis type #ident = #error;
        #value
    }
}
