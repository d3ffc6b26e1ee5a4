//! The names of the tensors of a tree.

use std::any::TypeId;
use std::fmt::Display;

use super::tree::borrowed_leaves;
use crate::{Tensor, Tree};

/// Every tensor, frozen or not, with its path.
pub fn named_leaves(tree: &impl Tree) -> Vec<(String, &Tensor)> {
    let mut names = Vec::new();
    tree.__names("", &mut names);
    names.into_iter().zip(borrowed_leaves(tree)).map(|(name, (tensor, _))| (name, tensor)).collect()
}

/// The path of a part of what lies at `path`.
#[doc(hidden)]
pub fn joined(path: &str, part: &dyn Display) -> String {
    if path.is_empty() { part.to_string() } else { format!("{path}.{part}") }
}

pub(super) fn of_list<T: Tree>(items: &[T], path: &str, names: &mut Vec<String>) {
    items.iter().enumerate().for_each(|(position, item)| item.__names(&joined(path, &position), names));
}

pub(super) fn of_map<'a, K: 'a, T: Tree + 'a>(
    entries: impl IntoIterator<Item = (&'a K, &'a T)>,
    path: &str,
    names: &mut Vec<String>,
) {
    for (position, (key, item)) in entries.into_iter().enumerate() {
        item.__names(&joined(path, shown(key).unwrap_or(&format!("#{position}"))), names);
    }
}

/// A key that is text or an integer. A map was released as a tree whatever its keys, so no bound can ask for that.
fn shown<K>(key: &K) -> Option<&dyn Display> {
    macro_rules! if_among {
        ($($ty:ty),*) => {$(
            if typeid::of::<K>() == TypeId::of::<$ty>() {
                // SAFETY: `K` is this type but for lifetimes, in which it is covariant, and only `key` is lent on.
                return Some(unsafe { &*std::ptr::from_ref(key).cast::<$ty>() });
            }
        )*};
    }
    if_among!(String, &str, Box<str>, std::sync::Arc<str>, std::rc::Rc<str>, std::borrow::Cow<str>, char);
    if_among!(usize, u8, u16, u32, u64, isize, i8, i16, i32, i64);
    None
}
