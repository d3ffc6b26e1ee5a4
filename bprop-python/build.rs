//! Tells the build script of `bprop` where libpython is, and leaves the Python sources where maturin finds them.

use std::path::Path;
use std::{env, fs, io};

const SOURCES: &str = "python/bprop";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=PYO3_BUILD_EXTENSION_MODULE");
    // An extension module uses the interpreter that loads it.
    #[cfg(feature = "interpreter")]
    if env::var_os("PYO3_BUILD_EXTENSION_MODULE").is_none()
        && let Some(folder) = pyo3_build_config::get().lib_dir()
    {
        println!("cargo::metadata=lib_dir={folder}");
    }
    match env::var_os("OUT_DIR") {
        Some(folder) if cfg!(feature = "wheel") => copy_sources(Path::new(&folder)),
        _ => Ok(()),
    }
}

fn copy_sources(folder: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-changed={SOURCES}");
    fs::remove_dir_all(folder)?;
    fs::create_dir(folder)?;
    for entry in fs::read_dir(SOURCES)? {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        if path.extension().is_some_and(|kind| kind == "py" || kind == "pyi") {
            fs::copy(path, folder.join(name))?;
        }
    }
    Ok(())
}
