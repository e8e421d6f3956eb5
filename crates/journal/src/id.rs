use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

/// When a run began, in UTC to the microsecond, so that ids sort by age. Only this crate makes one, so
/// it is safe to use as a file name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct RunId(String);

impl RunId {
    pub(crate) fn now() -> Self {
        Self(Timestamp::now().strftime("%Y%m%d-%H%M%S-%6f").to_string())
    }

    pub(crate) fn from_folder_name(name: &str) -> Option<Self> {
        (!name.is_empty() && name.bytes().all(|b| b.is_ascii_digit() || b == b'-'))
            .then(|| Self(name.to_owned()))
    }

    /// By its start, or by its last six digits.
    pub fn is_named(&self, name: &str) -> bool {
        self.0.starts_with(name) || name.len() == 6 && self.0.ends_with(name)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
