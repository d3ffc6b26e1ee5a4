//! `#[bprop]`

pub mod ast;
mod expand;
mod valid;

use proc_macro2::TokenStream;
use syn::{Error, Item, Result};

pub fn expand(options: TokenStream, item: Item) -> Result<TokenStream> {
    let Item::Fn(function) = item else {
        let message = "`#[bprop]` goes on a function: write `fn rule(x: Node, dout: Node) -> Grads`";
        return Err(Error::new_spanned(item, message));
    };
    let rule = ast::Rule::parse(options, function)?;
    valid::check(&rule)?;
    Ok(expand::rule(rule))
}
