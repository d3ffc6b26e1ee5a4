//! Replaces a file in one step, so that a failure leaves what was there.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// Lets `write` fill a draft beside `path`, which then takes its place.
pub fn replace_file(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|status| !status.is_file()) {
        // A device or a pipe must not be replaced.
        return write(&File::create(path)?);
    }
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let draft = Draft::of(&target)?;
    if let Some(status) = existing {
        draft.file.set_permissions(status.permissions())?;
    }
    write(&draft.file)?;
    draft.file.sync_all()?;
    if !draft.is_in_place() {
        return Err(io::Error::other("its draft was removed while it was being written"));
    }
    fs::rename(&draft.path, &target)
}

/// A target has one name for its drafts, so each save finds what a killed one has left. A live one holds a lock.
struct Draft {
    path: PathBuf,
    file: File,
}

impl Draft {
    fn of(target: &Path) -> io::Result<Self> {
        // The name itself may be too long to add to. This hash is FNV-1a, which no release of Rust changes.
        let name = target.file_name().unwrap_or_default().as_encoded_bytes().iter();
        let hash =
            name.fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        let path = target.with_file_name(format!(".bprop-{hash:016x}.draft"));
        loop {
            let (file, is_new) = match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => match open_existing(&path) {
                    Err(error) if error.kind() == ErrorKind::NotFound => continue,
                    opened => (opened.map_err(|error| in_the_way(&path, &error))?, false),
                },
                created => (created?, true),
            };
            // Where there are no locks, the earlier of two saves at once loses its draft, and fails.
            while file.lock().is_err_and(|error| error.kind() == ErrorKind::Interrupted) {}
            let draft = Self { path: path.clone(), file };
            match (draft.is_in_place(), is_new) {
                (true, true) => return Ok(draft),
                (true, false) => fs::remove_file(&path).map_err(|error| in_the_way(&path, &error))?,
                (false, _) => {}
            }
        }
    }

    /// Whether the name still stands for this file. Only the holder of its lock changes that.
    fn is_in_place(&self) -> bool {
        #[cfg(unix)]
        let identity = |status: fs::Metadata| std::os::unix::fs::MetadataExt::ino(&status);
        #[cfg(not(unix))]
        let identity = |status: fs::Metadata| status.created().ok();
        fs::symlink_metadata(&self.path)
            .is_ok_and(|named| self.file.metadata().map(identity).ok() == Some(identity(named)))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.is_in_place() {
            _ = fs::remove_file(&self.path);
        }
    }
}

fn open_existing(path: &Path) -> io::Result<File> {
    if !fs::symlink_metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // NFS locks only what is open for writing, but the draft of a read-only file is read-only too.
    File::options().write(true).open(path).or_else(|_| File::open(path))
}

fn in_the_way(path: &Path, cause: &io::Error) -> io::Error {
    io::Error::other(format!("{} is in the way of its draft: {cause}", path.display()))
}
