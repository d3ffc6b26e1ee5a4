//! The files that another file names.

use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};

use bprop::{Error, Result, ensure};

/// Where the file is that `file` calls `name`. It must lie in the folder of `file`, or below it.
pub fn neighbour(file: &Path, name: &str) -> Result<PathBuf> {
    let descends = Path::new(name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(descends, Value, "it lies outside the folder of the file that names it");
    let real = |path: &Path| fs::canonicalize(path).map_err(Error::caused_by);
    let folder = real(&file.with_file_name("."))?;
    let found = real(&folder.join(name))?;
    // In the cache of a model hub, both files are links into one other folder.
    let is_inside = found.starts_with(&folder) || found.parent() == real(file)?.parent();
    ensure!(is_inside, Value, "it is a link that leads outside the folder of the file that names it");
    Ok(found)
}

/// A file and its length. A pipe or a device is refused before it is opened, which might never return.
pub fn open_regular(path: &Path) -> Result<(File, u64)> {
    let status = fs::metadata(path).map_err(Error::caused_by)?;
    ensure!(status.is_file(), Value, "it is not a regular file");
    Ok((File::open(path).map_err(Error::caused_by)?, status.len()))
}
