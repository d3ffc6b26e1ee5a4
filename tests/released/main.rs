//! What was written against the first release, or by it, still works.

#[cfg(feature = "cli")]
mod files;
mod inference;
mod later;
mod own_names;
