//! Compiles the shim, which is embedded in the binary. It is empty where it cannot work.

use std::env;
use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=src/shim.c");
    let library = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it")).join("shim.so");
    let is = |name: &str, value: &str| env::var(name).is_ok_and(|own| own == value);
    if !is("CARGO_CFG_TARGET_OS", "linux") || !is("CARGO_CFG_TARGET_ENV", "gnu") {
        return std::fs::write(library, "").expect("OUT_DIR is writable");
    }
    let mut compiler = cc::Build::new().opt_level(2).debug(false).pic(true).get_compiler().to_command();
    compiler.args(["-shared", "-s", "-Wl,-z,now", "src/shim.c", "-ldl", "-o"]).arg(library);
    assert!(compiler.status().is_ok_and(|status| status.success()), "cannot compile the shim: {compiler:?}");
}
