//! `#[primitive]`

mod ast;
mod construct;
mod expand;
pub mod options;
mod rule_types;
pub mod valid;

use proc_macro2::TokenStream;
use syn::{Error, Item, Result};

pub fn expand(options: TokenStream, item: Item) -> Result<TokenStream> {
    let Item::Struct(item) = item else {
        return Err(Error::new_spanned(&item, "`#[primitive]` goes on a struct, whose fields are the attributes"));
    };
    let primitive = ast::Primitive::parse(options, item)?;
    valid::check(&primitive)?;
    Ok(expand::primitive(&primitive))
}
