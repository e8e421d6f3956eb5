//! Each test runs in network, mount and PID namespaces of its own, with only loopback, a fresh `/home`
//! and a bare `/etc`. So it can reach no server, CLI, login or policy that the machine has.
//!
//! The test binary starts itself twice more for this: once to set the namespaces up, and once, without
//! the privileges for that, to run the test.

use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use rustix::mount::{MountFlags, mount, mount_bind, mount_bind_recursive};

use super::{World, clis};

const STAGE: &str = "HOBBLE_TEST_STAGE";
const NORMAL_USER: u32 = 1500;
const PATIENCE: &str = if option_env!("HOBBLE_KILLS").is_some() { "1h" } else { "10m" };
const KIT: &str = "/home/kit";
const KEPT_IN_ETC: [&str; 6] =
    ["alternatives", "group", "ld.so.cache", "nsswitch.conf", "passwd", "ssl/openssl.cnf"];

/// For a protection. Root is tried only where the tests themselves run as root.
pub(crate) fn as_every_user(test: impl Fn(&World)) {
    isolate(test, true);
}

pub(crate) fn as_normal_user(test: impl Fn(&World)) {
    isolate(test, false);
}

/// A file of the test data beside the checkout. A test that needs one is marked as ignored.
pub(crate) fn shared(name: &str) -> PathBuf {
    let path = Path::new(KIT).join("shared").join(name);
    assert!(path.exists(), "../shared/{name} is absent");
    path
}

fn isolate(test: impl Fn(&World), as_root_too: bool) {
    match env::var(STAGE).as_deref() {
        Ok("test") => test(&World::new()),
        Ok(user) => set_up(user.parse().unwrap()),
        Err(_) if rustix::process::getuid().is_root() => {
            enter(NORMAL_USER, &[]);
            if as_root_too {
                enter(0, &[]);
            }
        }
        Err(_) => enter(rustix::process::getuid().as_raw(), &["--map-current-user", "--keep-caps"]),
    }
}

fn enter(user: u32, flags: &[&str]) {
    let staging = tempfile::tempdir().unwrap();
    // A test that hangs fails, and takes its processes with it.
    let mut unshare = Command::new("timeout");
    unshare
        .args(["--foreground", "--verbose", "--signal=KILL", PATIENCE, "unshare"])
        .args(flags)
        .args(["--net", "--mount", "--pid", "--kill-child", "--mount-proc"])
        .arg(env::current_exe().unwrap());
    unshare.env(STAGE, user.to_string()).env("STAGING", staging.path()).env("CLIS", clis::installed());
    run_this_test(unshare, &format!("as user {user}"));
}

fn set_up(user: u32) {
    let staging = PathBuf::from(env::var_os("STAGING").unwrap());
    mount("tmpfs", &staging, "tmpfs", MountFlags::empty(), c"mode=755").unwrap();
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR"));
    for (name, source) in [
        ("hobble", env!("CARGO_BIN_EXE_hobble").into()),
        ("tests", env::current_exe().unwrap()),
        ("clis", env::var_os("CLIS").unwrap().into()),
        ("checkout", checkout.to_owned()),
        ("nginx", Path::new(env!("CARGO_TARGET_TMPDIR")).join("nginx")),
        ("rust", Path::new(env!("CARGO")).ancestors().nth(2).unwrap().to_owned()),
        ("uv", Path::new(env!("CARGO_TARGET_TMPDIR")).join("uv")),
        ("screenshots", Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots")),
        ("shared", checkout.join("../shared")),
        (
            "node",
            env::split_paths(&env::var_os("PATH").unwrap())
                .map(|dir| dir.join("node"))
                .find(|n| n.exists())
                .unwrap(),
        ),
    ] {
        let at = staging.join("home/kit").join(name);
        fs::create_dir_all(if source.is_dir() { &at } else { at.parent().unwrap() }).unwrap();
        if source.is_file() {
            fs::write(&at, "").unwrap();
        }
        if source.exists() {
            mount_bind(&source, &at).unwrap();
        }
    }

    fs::create_dir_all(staging.join("etc/ssl")).unwrap();
    for name in KEPT_IN_ETC.iter().filter(|name| Path::new("/etc").join(name).exists()) {
        let flag = if *name == "alternatives" { "-RP" } else { "-L" };
        succeed(
            Command::new("cp")
                .arg(flag)
                .arg(Path::new("/etc").join(name))
                .arg(staging.join("etc").join(name)),
        );
    }
    fs::create_dir(staging.join("tmp")).unwrap();
    if rustix::process::getuid().is_root() {
        for name in ["home", "etc", "tmp"] {
            chown(staging.join(name), Some(user), Some(user)).unwrap();
        }
    }
    succeed(
        Command::new("ip").args(["link", "set", "lo", "up"]).env("PATH", "/usr/sbin:/sbin:/usr/bin:/bin"),
    );
    fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0").unwrap();
    // Below the usual range, or a mock's port could be the one that a sandbox has picked for its proxy.
    fs::write("/proc/sys/net/ipv4/ip_local_port_range", "21000 29000").unwrap();
    for name in ["home", "etc", "tmp"] {
        mount_bind_recursive(staging.join(name), Path::new("/").join(name)).unwrap();
    }

    // Programs name their semaphores by process id, which tests that run side by side share.
    mount("tmpfs", "/dev/shm", "tmpfs", MountFlags::empty(), c"mode=1777").unwrap();

    rustix::thread::clear_ambient_capability_set().unwrap();
    let mut tests = Command::new(Path::new(KIT).join("tests"));
    tests.env_clear().env(STAGE, "test").env("PATH", "/usr/bin:/bin").current_dir("/");
    if rustix::process::getuid().is_root() {
        tests.uid(user).gid(user);
    }
    run_this_test(tests, "in its namespaces");
}

fn run_this_test(mut command: Command, how: &str) {
    let output = command
        .args(["--exact", thread::current().name().unwrap(), "--nocapture", "--include-ignored"])
        .output()
        .unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stdout.contains(" 1 passed"), "failed {how}:\n{stderr}");
    // Written past the harness, which would swallow the word that something was skipped.
    std::io::Write::write_all(&mut std::io::stderr(), &output.stderr).unwrap();
}

fn succeed(command: &mut Command) {
    assert!(command.status().unwrap_or_else(|error| panic!("{command:?}: {error}")).success(), "{command:?}");
}
