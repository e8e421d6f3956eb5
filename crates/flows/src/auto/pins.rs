//! The pins at the top of a verify command. They fail it if the work has edited one of its scripts, or redefined it.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use super::definitions::{self, PREFIX};
use super::verify::quoted;

const INTERPRETERS: [&str; 11] =
    [".", "bash", "dash", "node", "perl", "php", "python", "python3", "ruby", "sh", "source"];
/// The system's own `sha256sum`, whatever an agent has put on the PATH.
const SHA256SUM: &str = "command -p sha256sum";
/// How each of the two kinds of pin ends.
const EDITED: &str =
    "{ echo 'A script of the verify command was edited. Put it back as it was.'; exit 1; }\n";
const REDEFINED: &str =
    "{ echo 'The verify command was redefined. Put these lines back as they were.'; exit 1; }\n";

/// The commands that print the pins of `command`, which starts in `directory`. They fail if a script is missing.
pub(super) fn printers(command: &str, directory: &Path) -> Vec<String> {
    let scripts = scripts(command).into_iter().filter(|script| directory.join(script).is_file());
    let hashing = scripts.map(|script| format!("{SHA256SUM} -- {}", quoted(&script)));
    hashing.chain(definitions::printer(command, directory)).collect()
}

/// The same as one script, for a later commit, which may have dropped a script.
pub(crate) fn later_printer(command: &str, directory: &Path) -> String {
    let hash = |script: &String| format!("[ ! -f {0} ] || {SHA256SUM} -- {0} || exit", quoted(script));
    let lines =
        Vec::from_iter(scripts(command).iter().map(hash).chain(definitions::printer(command, directory)));
    format!("{}\ntrue", lines.join("\n"))
}

/// `command`, after the `pins` that its printers have printed.
pub(crate) fn pinned(command: &str, directory: &Path, pins: &str) -> String {
    let title = command.split(['\n', '{']).next().unwrap_or_default();
    let (mut lines, hashes): (Vec<_>, Vec<_>) = pins.lines().partition(|line| line.starts_with(PREFIX));
    // The record has masked these, so they would never be found again.
    lines.retain(|line| !line.contains("[masked]"));
    let mut pinned = String::new();
    if !hashes.is_empty() {
        pinned += &format!("{SHA256SUM} --check --quiet <<< {} ||\n  {EDITED}", quoted(&hashes.join("\n")));
    }
    if let Some(printer) = definitions::printer(command, directory).filter(|_| !lines.is_empty()) {
        pinned += &format!(
            "command -p grep -vxF -e \"$( {printer})\" <<< {}\n[ $? = 1 ] ||\n  {REDEFINED}",
            quoted(&lines.join("\n"))
        );
    }
    // The comment is for the views, which show a command's start.
    if pinned.is_empty() { command.to_owned() } else { format!("# {title}\n{pinned}{command}") }
}

/// The user's own command, if `command` has pins before it.
pub fn unpinned(command: &str) -> Option<&str> {
    let (_, own) = command.rsplit_once(REDEFINED).or_else(|| command.rsplit_once(EDITED))?;
    Some(own)
}

/// The relative paths that `command` starts as programs, or hands to an interpreter.
fn scripts(command: &str) -> BTreeSet<String> {
    let script = |part: &str| {
        let mut words = shlex::split(part)?.into_iter().skip_while(|word| word.contains('='));
        match words.next()? {
            program if INTERPRETERS.contains(&program.as_str()) => words.find(|word| !word.starts_with('-')),
            program => program.contains('/').then_some(program),
        }
    };
    let stays_inside = |path: &String| {
        Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    };
    command.split(['&', '|', ';', '\n', '(', ')']).filter_map(script).filter(stays_inside).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_are_what_the_command_starts() {
        let command = "CI=1 ./a.sh x.py && sh -e 'b c.sh' | pytest t/d.py; /bin/e; ../f; (python3 g.py)";
        assert_eq!(Vec::from_iter(scripts(command)), ["./a.sh", "b c.sh", "g.py"]);
    }

    #[test]
    fn the_users_command_is_found_again_under_any_pins() {
        let scratch = tempfile::tempdir().unwrap();
        std::fs::write(scratch.path().join("Makefile"), "").unwrap();
        let command = "sh a.sh\nmake check";
        assert_eq!(unpinned(command), None);
        for pins in ["12  a.sh", "defines it", "12  a.sh\ndefines it"] {
            assert_eq!(unpinned(&pinned(command, scratch.path(), pins)), Some(command));
        }
    }
}
