//! `#[forward]`

pub mod ast;
mod dispatch;
mod expand;
mod valid;

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Error, ImplItem, Item, ItemImpl};

pub fn expand(options: TokenStream, item: Item) -> TokenStream {
    let Item::Impl(mut item) = item else {
        let message = "`#[forward]` goes on the `impl` block of a primitive: write `#[forward] impl Name { ... }`";
        let error = Error::new(Span::call_site(), message).into_compile_error();
        return quote!(#error #item);
    };
    let checked = ast::Forward::parse(options, &item).and_then(|forward| {
        valid::check(&forward)?;
        Ok(forward)
    });
    for member in &mut item.items {
        if let ImplItem::Fn(function) = member {
            function.attrs.retain(|attribute| ast::variant_of(attribute).is_none());
        }
    }
    match checked {
        Ok(forward) => expand::forward(&forward, item),
        Err(error) => stub(item, error),
    }
}

fn stub(mut item: ItemImpl, error: Error) -> TokenStream {
    item.trait_ = None;
    let (error, primitive) = (error.into_compile_error(), &item.self_ty);
    quote! {
        #error

        #[allow(dead_code)]
        #item

        #[diagnostic::do_not_recommend]
        impl ::bprop::__private::Forward for #primitive {
            fn bind(&self, _: ::bprop::__private::Signature<'_>) -> ::bprop::Result<::bprop::__private::Binding> {
                ::core::unreachable!()
            }
        }
    }
}
