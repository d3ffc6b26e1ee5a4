//! With the `python` feature, lets the command find a libpython that is not on the loader's path, such as pyenv's.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if let Ok(folder) = env::var("DEP_BPROP_PYTHON_LIB_DIR")
        && env::var_os("CARGO_CFG_UNIX").is_some()
    {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    }
}
