//! hobble starts once for each check and each sandbox, so it is linked to start quickly.

use std::env::var;

fn main() {
    let is = |name: &str, value: &str| var(name).is_ok_and(|set| set == value);
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") {
        // One shared library fewer.
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    }
    // A linker of the user's choice may not read such a script.
    let has_usual_linker = is("CARGO_ENCODED_RUSTFLAGS", "") && var("RUSTC_LINKER").is_err();
    if is("TARGET", "x86_64-unknown-linux-gnu") && is("PROFILE", "release") && has_usual_linker {
        println!("cargo::rustc-link-arg-bins=-T{}/packaging/functions.ld", env!("CARGO_MANIFEST_DIR"));
    }
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=packaging/functions.ld");
}
