//! Results go to standard output and all else to standard error. Text from outside is made printable by
//! whoever puts it in a line.

use std::borrow::Borrow;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use hobble_policy::{Outcome, printable, printable_line};
use rustix::fs::{FileType, Stat, fstat};
use rustix::io::Errno;
use serde::Serialize;

use crate::error::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Colour {
    Plain = 0,
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Blue = 34,
}

impl Colour {
    pub(crate) fn of(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Allow => Self::Green,
            Outcome::Snapshot => Self::Blue,
            Outcome::Confirm => Self::Yellow,
            Outcome::Deny => Self::Red,
        }
    }

    pub(crate) fn of_patch(line: &str) -> Self {
        match line.as_bytes().first() {
            Some(b'+') => Self::Green,
            Some(b'-') => Self::Red,
            Some(b'@') => Self::Blue,
            Some(b' ') => Self::Plain,
            _ => Self::Bold,
        }
    }

    /// `text` in this colour, for standard output.
    pub(crate) fn out(self, text: &str) -> String {
        self.on(&io::stdout(), text)
    }

    /// The same for standard error.
    pub(crate) fn err(self, text: &str) -> String {
        self.on(&io::stderr(), text)
    }

    fn on(self, stream: &impl IsTerminal, text: &str) -> String {
        let wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        match self as u8 {
            code @ 1.. if wanted && stream.is_terminal() => format!("\x1b[{code}m{text}\x1b[0m"),
            _ => text.to_owned(),
        }
    }
}

pub(crate) fn result(text: &str) -> Result<()> {
    raw_result(format!("{text}\n").as_bytes())
}

/// A reader that has seen enough, such as `head`, is no failure. Nor is a terminal that was closed.
pub(crate) fn raw_result(bytes: &[u8]) -> Result<()> {
    let Err(error) = io::stdout().write_all(bytes) else { return Ok(()) };
    let is_device = |file: Stat| FileType::from_raw_mode(file.st_mode).is_char_device();
    match Errno::from_io_error(&error) {
        Some(Errno::PIPE | Errno::CONNRESET) => Ok(()),
        Some(Errno::IO) if fstat(io::stdout()).is_ok_and(is_device) => Ok(()),
        _ => Err(error.into()),
    }
}

pub(crate) fn json(value: &impl Serialize) -> Result<()> {
    result(&serde_json::to_string_pretty(value)?)
}

pub(crate) fn aside(text: &str) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

pub(crate) fn dim(text: &str) {
    aside(&Colour::Dim.err(text));
}

pub(crate) fn note(text: &str) {
    aside(&labelled("note", Colour::Yellow, text));
}

pub(crate) fn warn(text: &str) {
    aside(&labelled("warning", Colour::Yellow, text));
}

pub(crate) fn complain(text: &str) {
    aside(&labelled("error", Colour::Red, text));
}

pub(crate) fn labelled(label: &str, colour: Colour, text: &str) -> String {
    format!("{} {}", colour.on(&io::stderr(), &format!("{label}:")), printable(text))
}

/// The start of `text`, on one line.
pub(crate) fn excerpt(text: &str, chars: usize) -> String {
    let line = printable_line(text.trim());
    if line.chars().count() <= chars { line } else { line.chars().take(chars - 1).chain(['…']).collect() }
}

pub(crate) fn shown(path: &Path) -> String {
    printable_line(&path.to_string_lossy())
}

/// The first `most` of `items`, and then how many more there are, in the words of `more`.
pub(crate) fn at_most(most: usize, mut items: Vec<String>, more: impl Fn(usize) -> String) -> Vec<String> {
    if items.len() > most {
        let rest = items.split_off(most);
        items.push(more(rest.len()));
    }
    items
}

/// The first `most` of `names`, on one line.
pub(crate) fn some(most: usize, names: &[impl Borrow<str>]) -> String {
    match names.split_at_checked(most) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn local_time(time: jiff::Timestamp, format: &str) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}
