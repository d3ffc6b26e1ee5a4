//! Trees and named tensors in safetensors files.

use std::collections::BTreeMap;
use std::path::Path;

use bprop_files::{load_tensors, save_tensors, within};

use super::TreeExt;
use crate::{Result, Tensor, Tree};

/// Every tensor of a safetensors file by name, or of the shards that a `model.safetensors.index.json` lists.
pub fn load(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    load_tensors(path.as_ref())
}

/// [`save`]s every tensor of a tree under [its name](TreeExt), such as those of a model and its optimiser.
///
/// ```
/// # use bprop::v2::{prelude::*, train::{self, Adam}};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("checkpoint.safetensors");
/// let weights = vec![Tensor::scalar(2.0)];
/// let fresh = (weights.clone(), Adam::new(0.1).with_state_for(&weights));
/// train::save_tree(&path, &fresh)?;
/// let (weights, adam) = train::load_tree(&path, &fresh)?;
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn save_tree(path: impl AsRef<Path>, tree: &impl Tree) -> Result<()> {
    save(path, tree.named_tensors())
}

/// The tree `like` around the tensors that [`load`] finds. One that is missing, left over or of another dtype or shape
/// is an error that names it.
pub fn load_tree<T: Tree>(path: impl AsRef<Path>, like: &T) -> Result<T> {
    like.with_named_tensors(&load_tensors(path.as_ref())?).map_err(|error| within(path.as_ref().display(), error))
}

/// Writes named tensors as a safetensors file, straight from their memory. If that fails, what was at `path` stays as
/// it was. A process that is killed meanwhile leaves a hidden draft beside it, which the next save to `path` removes.
///
/// ```
/// # use bprop::{prelude::*, train};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("line.safetensors");
/// train::save(&path, [("slope", &Tensor::scalar(2.0))])?;
/// assert_eq!(train::load(&path)?["slope"].item::<f64>()?, 2.0);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn save<'a>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, &'a Tensor)>,
) -> Result<()> {
    save_with_metadata(path, tensors, &[])
}

/// [`save`], with keys and values for the file's header. `transformers` looks for `("format", "pt")`.
pub fn save_with_metadata<'a>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, &'a Tensor)>,
    metadata: &[(&str, &str)],
) -> Result<()> {
    let (path, named) = (path.as_ref(), tensors.into_iter().map(|(name, tensor)| (name.as_ref().to_owned(), tensor)));
    save_tensors(path, named.collect(), metadata)
}
