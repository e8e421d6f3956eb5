//! Where a path leads.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;

use crate::Facts;

/// Linux gives up at the same count.
const MAX_LINKS: usize = 40;

/// How many layers of percent-encoding are taken off.
const MAX_ENCODINGS: usize = 4;

/// Entries of `/proc` that show a process's memory or lead into its own view of the files.
const PROCESS_ENTRIES: &[&str] = &["cwd", "environ", "map_files", "mem", "root"];

/// Resolves links and `..` in an absolute path as the kernel would. `None` on a loop or a relative path.
///
/// Links under `/proc` and `/dev/fd` depend on which process asks, so they are not followed.
pub fn resolve(path: &Path, facts: &dyn Facts) -> Option<PathBuf> {
    resolve_with(path, &|link| facts.read_link(link))
}

pub(crate) fn resolve_with(path: &Path, read_link: &dyn Fn(&Path) -> Option<PathBuf>) -> Option<PathBuf> {
    let backwards = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let mut pending = backwards(path.is_absolute().then_some(path)?);
    let mut real = PathBuf::new();
    let mut links = 0;
    while let Some(name) = pending.pop() {
        if real.starts_with("/proc") && (is_inside_process(&real) || descriptor(&real).is_some()) {
            // What follows cannot be known, and a `..` must not hide that the path went this way.
            return Some(real.join(crate::effect::SOME_NAME));
        }
        if name == ".." {
            real.pop();
        } else if name != "." {
            real.push(name);
            if let Some(own) = own_descriptor(&real) {
                real = own.into();
            } else if !real.starts_with("/proc")
                && let Some(target) = read_link(&real)
            {
                links += 1;
                if links > MAX_LINKS {
                    return None;
                }
                real.pop();
                pending.extend(backwards(&target));
            }
        }
    }
    Some(real)
}

/// The path as a program that decodes `%2e` or takes `\` for `/` would read it, if that reveals a dot or a
/// slash. The kernel does neither, so this reading is judged as well as the plain one.
pub(crate) fn decoded(path: &Path, workspace: &Path) -> Option<PathBuf> {
    if !path.as_os_str().as_encoded_bytes().iter().any(|byte| b"%\\".contains(byte)) {
        return None;
    }
    let (base, rest) = path.strip_prefix(workspace).map_or((Path::new("/"), path), |rest| (workspace, rest));
    let spelled = rest.to_string_lossy();
    let decode = |text: String, _| percent_decode_str(&text).decode_utf8_lossy().into_owned();
    let decoded = (0..MAX_ENCODINGS).fold(spelled.to_string(), decode).replace('\\', "/");
    let marks = |text: &str| text.matches(['.', '/']).count();
    (marks(&decoded) > marks(&spelled)).then(|| base.join(decoded.trim_start_matches('/')))
}

fn own_descriptor(path: &Path) -> Option<&'static str> {
    match path.to_str()? {
        "/dev/fd" => Some("/proc/self/fd"),
        "/dev/stdin" => Some("/proc/self/fd/0"),
        "/dev/stdout" => Some("/proc/self/fd/1"),
        "/dev/stderr" => Some("/proc/self/fd/2"),
        _ => None,
    }
}

/// The number in a resolved path such as `/proc/self/fd/1`.
pub(crate) fn descriptor(real: &Path) -> Option<usize> {
    real.to_str()?.strip_prefix("/proc/self/fd/")?.parse().ok()
}

/// Whether a resolved path reaches a process's memory, environment or files, other than its own descriptors.
pub(crate) fn is_inside_process(real: &Path) -> bool {
    real.strip_prefix("/proc").is_ok_and(|rest| {
        let through_descriptor = rest.parent().is_some_and(|parent| parent.iter().any(|name| name == "fd"));
        rest.iter().any(|name| PROCESS_ENTRIES.iter().any(|entry| name == *entry))
            || (through_descriptor && descriptor(real).is_none())
    })
}

/// Removes `.` and `..` without looking at links, as `cd` does.
pub(crate) fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::with_capacity(path.as_os_str().len());
    for component in path.components() {
        if component == Component::ParentDir {
            tidy.pop();
        } else {
            tidy.push(component);
        }
    }
    tidy
}
