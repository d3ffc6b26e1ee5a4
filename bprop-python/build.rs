//! Tells the build script of `bprop` where libpython is, and lists the Python sources for a program to embed them.
//! For a wheel, it also leaves them where maturin finds them.

use std::path::{Path, PathBuf};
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
        Some(folder) if cfg!(feature = "interpreter") => provide_sources(Path::new(&folder)),
        _ => Ok(()),
    }
}

fn provide_sources(folder: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-changed={SOURCES}");
    fs::remove_dir_all(folder)?;
    fs::create_dir(folder)?;
    let mut list = String::new();
    for file in files_in(Path::new(""))? {
        let source = std::path::absolute(Path::new(SOURCES).join(&file))?;
        if let Some(module) = file.to_string_lossy().strip_suffix(".py") {
            list += &format!("({:?}, include_str!({source:?})),\n", module.replace(['/', '\\'], "."));
        }
        if cfg!(feature = "wheel") {
            fs::create_dir_all(folder.join(file.parent().unwrap_or(&file)))?;
            fs::copy(source, folder.join(file))?;
        }
    }
    fs::write(folder.join("sources.rs"), format!("[{list}]"))
}

/// The modules and stubs below a folder of the package.
fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(Path::new(SOURCES).join(folder))? {
        let (path, kind) = entry.and_then(|entry| Ok((folder.join(entry.file_name()), entry.file_type()?)))?;
        if kind.is_dir() {
            files.extend(files_in(&path)?);
        } else if path.extension().is_some_and(|kind| kind == "py" || kind == "pyi") {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
