use crate::kit::{HOBBLE, as_normal_user};

#[test]
fn the_archive_and_the_deb_each_hold_a_hobble_that_works_in_an_empty_home() {
    as_normal_user(|world| {
        // A debug build takes long to compress.
        world.set("DPKG_DEB_COMPRESSOR_TYPE", "none");
        world.set("GZIP", "-1");
        world
            .outside(&format!(
                "strip -o /tmp/hobble {HOBBLE} && /home/kit/checkout/scripts/package /tmp/hobble /tmp/out"
            ))
            .succeeds();
        world
            .outside(
                "mkdir -p /home/tar/usr && tar xzf /tmp/out/*.tar.gz --strip-components=1 -C /home/tar/usr",
            )
            .succeeds();
        world.outside("dpkg-deb -x /tmp/out/*.deb /home/deb && diff -r /home/tar /home/deb").succeeds();
        world.outside("dpkg-deb -I /tmp/out/*.deb").says("libc6 (>= 2.").says("postinst");

        world.set("PATH", "/home/deb/usr/bin:/usr/bin:/bin");
        world.set("HOME", "/home/empty");
        world.outside("mkdir ~ && cd && hobble doctor && hobble demo").succeeds().says("PASS");
        let share = "/home/deb/usr/share";
        world.outside(&format!("zcat {share}/man/man1/hobble-undo.1.gz")).says(r"skip\-conflicts");
        world.outside(&format!("hobble doctor --apparmor | cmp - {share}/hobble/apparmor")).succeeds();
        let complete =
            "COMP_WORDS=(hobble chat --mo) COMP_CWORD=2; _hobble hobble --mo chat; echo $COMPREPLY";
        world.outside(&format!(". {share}/bash-completion/completions/hobble; {complete}")).says("--model");
    });
}

#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
#[test]
fn only_lld_is_given_the_order_of_functions() {
    use std::process::Command;

    let out = tempfile::tempdir().unwrap();
    let (script, rustc) = (out.path().join("build"), out.path().join("rustc"));
    let compile = Command::new("rustc").args(["--edition=2024", "build.rs", "-o"]).arg(&script).status();
    assert!(compile.unwrap().success());
    let orders_with = |flags: &str| {
        let wrap = format!("printf '#!/bin/sh\\nexec rustc \"$@\" {flags}' > rustc && chmod +x rustc");
        assert!(Command::new("sh").args(["-c", &wrap]).current_dir(&out).status().unwrap().success());
        let said = Command::new(&script)
            .envs([("TARGET", "x86_64-unknown-linux-gnu"), ("PROFILE", "release")])
            .envs([("OUT_DIR", out.path()), ("RUSTC", &rustc)])
            .env("CARGO_ENCODED_RUSTFLAGS", "")
            .output()
            .unwrap();
        assert!(said.status.success(), "{said:?}");
        String::from_utf8_lossy(&said.stdout).contains("rustc-link-arg-bins=-T")
    };
    assert!(!orders_with("-Clink-arg=-fuse-ld=bfd"));
    let usual = Command::new("readelf").args(["--string-dump=.comment"]).arg(&script).output().unwrap();
    assert_eq!(orders_with(""), String::from_utf8_lossy(&usual.stdout).contains("LLD"));
}
