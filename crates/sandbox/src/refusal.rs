//! Why a machine refuses namespaces, and the one command that changes it.

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::{Deserialize, Serialize};

use crate::Backend;

/// hobble's AppArmor profile. It grants user namespaces to hobble alone, and only at paths that belong to root.
pub const APPARMOR_PROFILE: &str = include_str!("../../../packaging/apparmor/hobble");
const PROFILED_PATHS: [&str; 2] = ["/usr/local/bin/hobble", "/usr/bin/hobble"];
const CONTAINER_FLAGS: &str = "--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined";
/// The sysctls that can switch user namespaces off, each with a value that allows them.
const SWITCHES: [(&str, u32); 2] =
    [("kernel.unprivileged_userns_clone", 1), ("user.max_user_namespaces", 15000)];

/// The phase of its set-up in which the helper was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum SetupPhase {
    Creating,
    Using,
    MountingProc,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("this machine does not let hobble make a sandbox: {cause}")]
#[diagnostic(help("{}", self.advice()))]
pub struct Refusal {
    pub cause: String,
    pub fix: String,
    pub offers_landlock: bool,
}

impl Refusal {
    pub(crate) fn diagnose(at: SetupPhase, error: &str) -> Self {
        let read = |name: &str| fs::read_to_string(Path::new("/proc").join(name)).unwrap_or_default();
        let (cause, fix) = explain(at, &read, env::current_exe().unwrap_or_default());
        Self { cause: format!("{cause} ({error})"), fix, offers_landlock: false }
    }

    fn advice(&self) -> String {
        let mut advice = self.fix.clone();
        if self.offers_landlock {
            advice += "\nA weaker sandbox works here as it is, with HOBBLE_SANDBOX=landlock. Its gaps:";
            advice.extend(Backend::Landlock.gaps().iter().map(|gap| format!("\n  - {gap}")));
        }
        advice
    }
}

/// Returns the cause and its fix. `read` gives a file under `/proc`.
fn explain(at: SetupPhase, read: &dyn Fn(&str) -> String, program: PathBuf) -> (String, String) {
    let setting = |name: &str| read(&format!("sys/{}", name.replace('.', "/"))).trim().to_owned();
    let is_filtered = read("self/status").lines().any(|line| line.split_whitespace().eq(["Seccomp:", "2"]));
    let label = read("self/attr/current");
    let restart = |flags: &str| format!("start the container with: {flags}");
    // WSL 2's kernel spells it in lower case.
    let (cause, fix) = if setting("kernel.osrelease").contains("Microsoft") {
        ("WSL 1 has no namespaces", "in PowerShell, run: wsl --set-version YOUR_DISTRIBUTION 2".into())
    } else if let Some((name, value)) = SWITCHES.into_iter().find(|(name, _)| setting(name) == "0") {
        let fix =
            format!("run: echo {name}={value} | sudo tee /etc/sysctl.d/60-hobble.conf | sudo sysctl -p -");
        return (format!("user namespaces are switched off by {name}"), fix);
    } else if at == SetupPhase::MountingProc {
        let cause = "parts of /proc are masked, as in a container, so the kernel refuses a fresh one";
        (cause, restart("--security-opt systempaths=unconfined"))
    } else if at == SetupPhase::Creating && is_filtered {
        ("a seccomp filter, such as a container's, forbids namespaces", restart(CONTAINER_FLAGS))
    } else if label.starts_with("docker-") || label.contains("containerd") {
        ("the container's AppArmor profile forbids mounts", restart(CONTAINER_FLAGS))
    } else if setting("kernel.apparmor_restrict_unprivileged_userns") == "1" {
        ("AppArmor allows user namespaces only to programs with a profile", apparmor_fix(program))
    } else {
        (
            "the kernel refused",
            "use Linux 5.14 or later with user namespaces, outside any other sandbox".into(),
        )
    };
    (cause.to_owned(), fix)
}

fn apparmor_fix(program: PathBuf) -> String {
    let load = "doctor --apparmor | sudo tee /etc/apparmor.d/hobble | sudo apparmor_parser -r";
    if PROFILED_PATHS.iter().any(|path| program == Path::new(path)) {
        return format!("run: {} {load}", program.display());
    }
    let ([installed, _], program) = (PROFILED_PATHS, program.to_string_lossy());
    let program = shlex::try_quote(&program).unwrap_or_default();
    format!(
        "run this, and from then on start {installed}: sudo install {program} {installed} && {installed} {load}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_causes_are_told_apart() {
        use SetupPhase::*;
        let (ubuntu, filtered) = (("apparmor_restrict_unprivileged_userns", "1"), ("status", "Seccomp:\t2"));
        let docker = ("current", "docker-default (enforce)");
        for (at, files, cause, fix) in [
            (Creating, &[("osrelease", "4.4.0-19041-Microsoft")][..], "WSL 1", "wsl --set-version"),
            (Creating, &[("osrelease", "6.6.36.3-microsoft-standard-WSL2")], "kernel refused", "5.14"),
            (Creating, &[("unprivileged_userns_clone", "0")], "switched off", "userns_clone=1 "),
            (Using, &[ubuntu], "AppArmor allows", "run: /usr/bin/hobble doctor --apparmor"),
            // A container on an Ubuntu host shows the host's setting, which is not its trouble.
            (Creating, &[ubuntu, filtered], "seccomp", "seccomp=unconfined"),
            (Using, &[ubuntu, docker], "container's", "apparmor=unconfined"),
            (MountingProc, &[ubuntu, filtered], "/proc", "with: --security-opt systempaths"),
        ] {
            let file = |name: &str| files.iter().find(|(end, _)| name.ends_with(end));
            let read = |name: &str| file(name).map(|(_, text)| format!("{text}\n")).unwrap_or_default();
            let found = explain(at, &read, "/usr/bin/hobble".into());
            assert!(found.0.contains(cause) && found.1.contains(fix), "{found:?}");
        }
        assert!(apparmor_fix("/home/a b/hobble".into()).contains("install '/home/a b/hobble' /usr/local"));
    }
}
