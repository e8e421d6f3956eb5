//! hobble starts for each check, and twice for each exec, so it is linked to start quickly.

use std::env::var;
use std::error::Error;
use std::fs;
use std::process::Command;

const ORDER: &str = "packaging/functions.ld";

fn main() -> Result<(), Box<dyn Error>> {
    let is = |name: &str, value: &str| var(name).is_ok_and(|set| set == value);
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") {
        // One shared library fewer.
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    }
    // The trial below does not use flags or a linker that the user has chosen.
    let has_usual_flags = is("CARGO_ENCODED_RUSTFLAGS", "") && var("RUSTC_LINKER").is_err();
    if is("TARGET", "x86_64-unknown-linux-gnu") && is("PROFILE", "release") && has_usual_flags {
        order_functions()?;
    }
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed={ORDER}");
    Ok(())
}

fn order_functions() -> Result<(), Box<dyn Error>> {
    // Cargo corrects a path in this folder when the checkout is moved.
    let out = var("OUT_DIR")?;
    // gold and mold cannot read the script, and GNU ld works on it for over half an hour.
    if links_with_lld(&out)? {
        let script = format!("{out}/functions.ld");
        fs::write(&script, fs::read(ORDER)?)?;
        println!("cargo::rustc-link-arg-bins=-T{script}");
    }
    Ok(())
}

fn links_with_lld(out: &str) -> Result<bool, Box<dyn Error>> {
    fs::write(format!("{out}/empty.rs"), "fn main() {}")?;
    let mut trial = Command::new(var("RUSTC")?);
    trial.args([&format!("{out}/empty.rs"), "--out-dir", out, "--target", &var("TARGET")?]);
    Ok(trial.output()?.status.success()
        && String::from_utf8_lossy(&fs::read(format!("{out}/empty"))?).contains("Linker: LLD"))
}
