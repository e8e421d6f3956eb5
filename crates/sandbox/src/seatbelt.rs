//! A plan as arguments for macOS's `sandbox-exec`. Each path is a parameter, and never part of the profile's text.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use crate::stage::{Right, Rule};

/// Of two rules that match, the later one counts, as in a plan. `helper` is the program to start.
pub(crate) fn arguments(rules: &[Rule], helper: &Path, proxy_port: u16, trustd: bool) -> Vec<OsString> {
    let (mut profile, mut arguments) = (include_str!("seatbelt.sb").to_owned(), Vec::<OsString>::new());
    let mut add = |lines: &[&str], reach: &str, path: &Path| {
        let name = format!("P{}", arguments.len() / 2);
        profile.extend(lines.iter().map(|line| format!("({line} ({reach} (param \"{name}\")))\n")));
        arguments
            .extend(["-D".into(), [name.as_ref(), "=".as_ref(), path.as_os_str()].into_iter().collect()]);
    };
    for Rule { path, right } in rules {
        let lines: &[&str] = match right {
            // On a path, the network's operations are those of Unix sockets.
            Right::Write => {
                &["allow file-read* file-map-executable file-write* network-bind network-outbound"]
            }
            Right::Read => &["allow file-read* file-map-executable", "deny file-write*"],
            Right::NoWrite => &["deny file-write* file-link"],
            Right::Secret | Right::Private => &["deny file-read* file-write* file-link network-outbound"],
        };
        add(lines, "subpath", path);
    }
    // A rule is about a name, so what it protects must not be moved along with a folder above it.
    let protected = rules.iter().filter(|rule| rule.right != Right::Write);
    let is_writable =
        |path: &&Path| rules.iter().any(|rule| rule.right == Right::Write && path.starts_with(&rule.path));
    let above = protected.flat_map(|rule| rule.path.ancestors().skip(1)).filter(is_writable);
    for folder in BTreeSet::from_iter(above) {
        add(&["deny file-write-unlink"], "literal", folder);
    }
    add(&["allow file-read* file-map-executable"], "literal", helper);
    profile += &format!("(allow network-outbound (remote tcp \"localhost:{proxy_port}\"))\n");
    if trustd {
        profile += "(allow mach-lookup (global-name \"com.apple.trustd.agent\"))\n";
    }
    arguments.extend(["-p".into(), profile.into()]);
    arguments
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use super::*;
    use crate::plan::in_mount_order;
    use crate::stage::Stage;
    use crate::{Content, Mount, Use};

    /// The profile, and the parameters' values.
    fn generate(project: &Path, scratch: &Path) -> (String, Vec<OsString>) {
        let host = |path: &Path, writable| {
            Mount::new(path, Content::Host { source: path.into(), writable, usage: Use::Anything })
        };
        let mounts = in_mount_order(vec![
            Mount::new(project.join("web/.env"), Content::Hidden(None)),
            Mount::new(project.join(".git/hooks"), Content::ReadOnlyIfPresent),
            Mount::new(project.join(".git/commondir"), Content::Forbidden),
            host(project, true),
            host("/usr".as_ref(), false),
            Mount::new("/Users/me", Content::Memory(Use::Anything)),
        ]);
        let rules = Stage::new(scratch).unwrap().set(&mounts, "/scratch/tmp".as_ref()).unwrap();
        let mut arguments = arguments(&rules, "/opt/hobble".as_ref(), 4321, false);
        let profile = arguments.pop().unwrap().into_string().unwrap();
        (profile, arguments.into_iter().skip(1).step_by(2).collect())
    }

    /// Whether the last of the plan's rules that names `operation` and matches `path` allows it.
    fn allows((profile, parameters): &(String, Vec<OsString>), operation: &str, path: &str) -> bool {
        let decides = |line: &str| {
            let (head, name) = line.strip_suffix("\")))")?.split_once(" (param \"")?;
            let value =
                parameters.iter().find_map(|pair| pair.to_str()?.strip_prefix(&format!("{name}=")))?;
            let matches = path == value || head.ends_with("(subpath") && Path::new(path).starts_with(value);
            let is_named = head.split(' ').any(|word| {
                word == operation || word.strip_suffix('*').is_some_and(|all| operation.starts_with(all))
            });
            (matches && is_named).then(|| head.starts_with("(allow"))
        };
        profile.lines().rev().find_map(decides).unwrap_or(false)
    }

    #[test]
    fn the_profile_says_what_the_plan_says() {
        let scratch = tempfile::tempdir().unwrap();
        let generated = generate("/Users/me/app".as_ref(), scratch.path());
        for (operation, path, expected) in [
            ("file-write-data", "/Users/me/app/src/main.rs", true),
            ("file-write-data", "/Users/me/app/.git/index", true),
            ("file-write-data", "/scratch/tmp/a", true),
            ("file-write-unlink", "/Users/me/app/src", true),
            ("file-read-data", "/usr/bin/git", true),
            ("file-read-data", "/Users/me/app/.git/hooks/pre-commit", true),
            ("file-write-data", "/usr/bin/git", false),
            ("file-read-data", "/Users/me/.ssh/id_rsa", false),
            ("file-read-data", "/Users/me/app/web/.env", false),
            ("file-write-create", "/Users/me/app/.git/hooks/pre-commit", false),
            ("file-write-create", "/Users/me/app/.git/commondir", false),
            ("file-write-unlink", "/Users/me/app/.git", false),
            ("file-write-unlink", "/Users/me/app/web", false),
            ("network-outbound", "/private/var/run/docker.sock", false),
        ] {
            assert_eq!(allows(&generated, operation, path), expected, "{operation} {path}");
        }
        let profile = generated.0;
        assert!(profile.starts_with("(version 1)\n(deny default)\n"));
        assert_eq!(
            Vec::from_iter(profile.lines().filter(|line| line.contains("remote"))),
            ["(allow network-outbound (remote tcp \"localhost:4321\"))"]
        );
        assert_eq!(profile.matches('(').count(), profile.matches(')').count());
    }

    #[test]
    fn trustd_is_closed_until_it_is_allowed() {
        let names_it = |allowed| {
            let profile = arguments(&[], "/opt/hobble".as_ref(), 4321, allowed).pop().unwrap();
            profile.to_str().unwrap().contains("trustd")
        };
        assert_eq!([false, true].map(names_it), [false, true]);
    }

    #[test]
    fn a_path_stays_data() {
        let scratch = tempfile::tempdir().unwrap();
        let odd = OsStr::from_bytes(b"/Users/me/\")) (allow default) ;\n\\\xff=");
        let (profile, parameters) = generate(odd.as_ref(), scratch.path());
        assert_eq!(profile, generate("/Users/me/app".as_ref(), scratch.path()).0);
        assert_eq!(parameters[0].as_bytes(), [b"P0=", odd.as_bytes()].concat());
    }
}
