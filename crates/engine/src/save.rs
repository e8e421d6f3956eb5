//! A restore point that the user asks for.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use hobble_broker::{Machine, save_point};
use hobble_policy::printable_line;
use hobble_workspace::{Saved, Workspace};

use crate::EngineError;

const MAX_NAME_CHARS: usize = 80;
/// The length of an id where hobble shows one.
const ID_CHARS: usize = 8;

/// A name that cannot be taken for an id or an option.
#[derive(Clone)]
pub struct PointName(String);

impl FromStr for PointName {
    type Err = EngineError;

    fn from_str(name: &str) -> Result<Self, EngineError> {
        let looks_like_id = name.len() >= ID_CHARS && name.bytes().all(|b| b.is_ascii_hexdigit())
            || name.len() > ID_CHARS + 2 && name.bytes().all(|b| b.is_ascii_digit() || b == b'-');
        Err(EngineError::BadName(match name {
            "" => "it is empty",
            "last" => "`last` means the last run",
            _ if name.chars().count() > MAX_NAME_CHARS => "it is longer than 80 characters",
            _ if name.starts_with('-') || looks_like_id => "it looks like an option or an id",
            _ if name.trim() != name || printable_line(name) != name => "not all of it would show",
            _ => return Ok(Self(name.to_owned())),
        }))
    }
}

impl fmt::Display for PointName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Saves a restore point, as a run of its own. A name that was given before now means this point.
pub fn save(machine: &Machine, directory: &Path, name: Option<&PointName>) -> Result<Saved, EngineError> {
    let workspace = Workspace::find_for_run(directory, &machine.places)?;
    Ok(save_point(machine, directory, &workspace, name.map(PointName::to_string))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_refused_only_if_it_could_mislead() {
        for name in ["before refactor", "v1.2", "café", "add", "1", "2031-01-15", &"n".repeat(80)] {
            assert!(name.parse::<PointName>().is_ok(), "{name}");
        }
        for name in
            ["", "last", "-y", "deadbeef", "20310115-101500", "a\x1b[2J", "a\nb", " a", &"n".repeat(81)]
        {
            assert!(name.parse::<PointName>().is_err(), "{name}");
        }
    }
}
