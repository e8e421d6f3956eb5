//! Text that may be known only in part.

use std::rc::Rc;

use crate::effect::SOME_NAME;

/// Marks a stretch that could be anything. No real argument can hold a NUL.
pub(crate) const UNKNOWN: char = '\0';

/// A value that is a new temporary path, or else empty. Wherever that is not looked for, it is unknown.
pub(super) const MAYBE_TEMPORARY: &str = "\0mktemp\0";
/// What the name of a new temporary path starts with.
pub(super) const TEMPORARY: &str = "tmp.XXXXXX";

/// How much of a command or a value an explanation quotes.
const MAX_SHOWN_CHARS: usize = 200;

/// Where text came from, from the least suspect to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    #[default]
    Local,
    /// Read back from a file that the text wrote.
    Stored,
    SecretVariable,
    Decoded,
    Download,
}

/// An argument, a variable's value, or what flows through a pipe.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Value {
    pub text: Rc<str>,
    pub origin: Origin,
}

impl Value {
    pub(crate) fn new(text: &str) -> Self {
        Self { text: text.into(), origin: Origin::Local }
    }

    pub(crate) fn unknown(origin: Origin) -> Self {
        Self { text: "\0".into(), origin }
    }

    pub(crate) fn spaced(words: &[Self]) -> Self {
        let text = Vec::from_iter(words.iter().map(|word| &*word.text)).join(" ");
        Self { text: text.into(), origin: words.iter().map(|word| word.origin).max().unwrap_or_default() }
    }

    pub(crate) fn known(&self) -> Option<&str> {
        Some(&*self.text).filter(|text| !text.contains(UNKNOWN))
    }

    /// Other text from the same origin.
    pub(crate) fn with_text(&self, text: &str) -> Self {
        Self { text: text.into(), origin: self.origin }
    }

    pub(crate) fn followed_by(&self, next: &Self) -> Self {
        Self { text: [&*self.text, &*next.text].concat().into(), origin: self.origin.max(next.origin) }
    }

    /// A value that stands for either of the two.
    pub(crate) fn or(&self, other: &Self) -> Self {
        let origin = self.origin.max(other.origin);
        if self.text == other.text {
            Self { text: self.text.clone(), origin }
        } else if self.is_number() && other.is_number() {
            Self::new(SOME_NAME)
        } else if self.is_temporary() && other.is_temporary() {
            Self::new(MAYBE_TEMPORARY)
        } else {
            Self::unknown(origin)
        }
    }

    pub(super) fn is_temporary(&self) -> bool {
        let name = self.text.strip_prefix("/tmp/").and_then(|name| name.strip_prefix(TEMPORARY));
        &*self.text == MAYBE_TEMPORARY
            || name.is_some_and(|name| name.bytes().all(|byte| byte.is_ascii_digit()))
    }

    pub(crate) fn is_number(&self) -> bool {
        &*self.text == SOME_NAME || self.text.parse::<u64>().is_ok()
    }

    /// Whether it is lines that each stand for some files, as `find` prints.
    pub(crate) fn is_listing(&self) -> bool {
        self.known().is_some_and(|text| {
            !text.is_empty() && text.lines().all(|line| line.contains(SOME_NAME) || line.ends_with("/*"))
        })
    }
}

/// Text as an explanation quotes it.
pub(crate) fn shown(text: &str) -> String {
    match text.char_indices().nth(MAX_SHOWN_CHARS).and_then(|(end, _)| text.get(..end)) {
        Some(start) => format!("{start} (and more)"),
        None => text.into(),
    }
    .replace(MAYBE_TEMPORARY, "\0")
    .replace(UNKNOWN, "<not known yet>")
}
