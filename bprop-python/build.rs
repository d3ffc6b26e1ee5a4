//! Tells the build script of `bprop` where libpython is.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=PYO3_BUILD_EXTENSION_MODULE");
    // An extension module uses the interpreter that loads it.
    #[cfg(feature = "interpreter")]
    if std::env::var_os("PYO3_BUILD_EXTENSION_MODULE").is_none()
        && let Some(folder) = pyo3_build_config::get().lib_dir()
    {
        println!("cargo::metadata=lib_dir={folder}");
    }
}
