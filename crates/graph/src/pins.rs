//! Where the pins at the top of a verify command end, and the user's own command begins.

/// How each of the two kinds of pin ends.
pub const EDITED: &str =
    "{ echo 'A script of the verify command was edited. Put it back as it was.'; exit 1; }\n";
pub const REDEFINED: &str =
    "{ echo 'The verify command was redefined. Put these lines back as they were.'; exit 1; }\n";

/// The user's own command, if `command` has pins before it.
pub fn unpinned(command: &str) -> Option<&str> {
    let pinned = command.strip_prefix("# ")?;
    let (_, own) = pinned.rsplit_once(REDEFINED).or_else(|| pinned.rsplit_once(EDITED))?;
    Some(own)
}

/// A verify command as it is shown. The record of its call has all that ran.
pub fn shown(command: &str) -> &str {
    unpinned(command).unwrap_or(command)
}
