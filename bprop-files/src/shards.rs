//! Tensors in several safetensors files, and the index that says which is where.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use bprop::{Error, Result, Tensor, ensure, error};
use serde_json::value::RawValue;

use crate::tensor_file::{LONGEST_HEADER, TensorFile};
use crate::{neighbour, open_regular, within};

/// Every tensor that the index lists. Each shard is opened before any data is read, so a missing one is found quickly.
pub(super) fn load(index: &Path) -> Result<BTreeMap<String, Tensor>> {
    let mut shards = BTreeMap::<String, Vec<String>>::new();
    for (name, shard) in weight_map(index).map_err(|error| within("not an index of safetensors files", error))? {
        shards.entry(shard).or_default().push(name);
    }
    let open = |shard: &str| {
        TensorFile::open(&neighbour(index, shard).map_err(|error| within(format_args!("its shard `{shard}`"), error))?)
    };
    shards.keys().try_for_each(|shard| open(shard).map(drop))?;
    let mut tensors = BTreeMap::new();
    for (shard, names) in shards {
        let file = open(&shard)?;
        for name in names {
            let tensor = file.read(&name).map_err(|error| within(format_args!("`{name}`"), error))?;
            tensors.insert(name, tensor);
        }
    }
    Ok(tensors)
}

fn weight_map(index: &Path) -> Result<BTreeMap<String, String>> {
    let ((file, length), mut text) = (open_regular(index)?, String::new());
    ensure!(length <= LONGEST_HEADER, Value, "it has {length} bytes, over the limit of {LONGEST_HEADER}");
    file.take(length).read_to_string(&mut text).map_err(Error::caused_by)?;
    let fields: BTreeMap<String, &RawValue> =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(Error::caused_by)?;
    let map = fields.get("weight_map").ok_or_else(|| error!(Value, "it has no `weight_map`"))?;
    serde_json::from_str(map.get()).map_err(|error| within("`weight_map`", error))
}
