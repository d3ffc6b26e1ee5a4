//! Writes a model with other tensors.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use bprop::__bindings::array_of;
use bprop::{Error, Result, Tensor, error};
use bprop_files::{replace_file, write_tensor};
use prost::Message;
use prost::bytes::Bytes;

use crate::proto;
use crate::wire::{Fields, bytes_of, rewrite};

/// The limit of a protobuf message.
pub const LARGEST_FILE: usize = i32::MAX as usize;
/// Smaller tensors stay in the model, where other tools read the shapes among them.
const SMALLEST_EXTERNAL: usize = 1024;

/// `stored` has a tensor for each stub of `skeleton`. Above `largest` bytes, their data goes into a second file.
pub fn save(path: &Path, skeleton: &Bytes, stored: &[Tensor], largest: usize) -> Result<()> {
    stored.iter().try_for_each(|tensor| array_of(tensor).map(drop))?;
    let whole = filled(skeleton, stored, &mut |tensor, fields| fields.push_elements(tensor))?;
    if whole.len() <= largest {
        return write(path, &|file| whole.write(file));
    }
    let name = path.file_name().and_then(|name| name.to_str()).ok_or_else(|| error!(Value, "its name is not text"))?;
    let (name, mut external, mut offset) = (format!("{name}.data"), Vec::new(), 0);
    let model = filled(skeleton, stored, &mut |tensor, fields| {
        let length = bytes_of(tensor);
        if length < SMALLEST_EXTERNAL {
            return fields.push_elements(tensor);
        }
        let entries = [("location", name.clone()), ("offset", offset.to_string()), ("length", length.to_string())];
        let entries = entries.map(|(key, value)| proto::Entry { key: key.into(), value }).into();
        fields
            .bytes
            .extend(proto::Tensor { external: entries, is_external: true, ..Default::default() }.encode_to_vec());
        external.push(tensor.clone());
        offset += length;
    })?;
    // The data takes its place only once the model's draft is written, so a full disk leaves the old pair.
    write(path, &|file| {
        model.write(file)?;
        file.flush()?;
        let data = |file: &mut dyn Write| external.iter().try_for_each(|tensor| write_tensor(file, tensor));
        write(&path.with_file_name(&name), &data).map_err(io::Error::other)
    })
}

fn filled(skeleton: &Bytes, stored: &[Tensor], fill: &mut dyn FnMut(&Tensor, &mut Fields)) -> Result<Fields> {
    let mut tensors = stored.iter();
    rewrite(skeleton.clone(), &mut |_, fields| {
        fill(tensors.next().ok_or_else(|| error!(General, "a tensor is missing"))?, fields);
        Ok(())
    })
}

fn write(path: &Path, contents: &dyn Fn(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let written = replace_file(path, |file| {
        let mut file = BufWriter::new(file);
        contents(&mut file).and_then(|()| file.flush())
    });
    written.map_err(Error::caused_by)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_above_the_limit_keeps_its_large_tensors_beside_it() -> Result<()> {
        let field = |tag: u8, contents: &[u8]| [&[tag << 3 | 2, contents.len() as u8], contents].concat();
        let initializer = |name: &str, length| {
            let stub = proto::Tensor { name: name.into(), shape: vec![length], dtype: 1, ..Default::default() };
            field(5, &stub.encode_to_vec())
        };
        let graph = [initializer("a", 300), initializer("b", 2), initializer("c", 400)].concat();
        let skeleton = [field(7, &graph), field(8, &[2 << 3, 18])].concat().into();
        let stored = [300u16, 2, 400].map(|length| Tensor::from(Vec::from_iter((0..length).rev().map(f32::from))));
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("large.onnx");
        save(&path, &skeleton, &stored, 1000)?;
        assert_eq!(path.with_added_extension("data").metadata().unwrap().len(), 4 * 700);
        let model = crate::load(&path)?;
        let elements = |tensor: &Tensor| tensor.to_vec::<f32>().unwrap();
        assert!(model.params().values().map(elements).eq(stored.iter().map(elements)));
        Ok(())
    }
}
