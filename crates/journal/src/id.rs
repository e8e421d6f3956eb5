//! A run's id, which is also its place among all runs.

use std::fmt;

use jiff::{SignedDuration, Timestamp, civil};
use serde::Serialize;

const FORMAT: &str = "%Y%m%d-%H%M%S-%6f";

/// When a run began, in UTC to the microsecond, or just after the newest run if the clock is behind that. So
/// ids sort in the order in which the runs began. Only this crate makes one, so it is safe as a file name. The
/// default names no run.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct RunId(String);

impl RunId {
    pub(crate) fn after<'a>(earlier: impl Iterator<Item = &'a Self>, now: Timestamp) -> Self {
        let mut id = Self(now.strftime(FORMAT).to_string());
        for other in earlier {
            if *other >= id
                && let Some(next) = other.successor()
            {
                id = next;
            }
        }
        id
    }

    /// An id of the same form for something else that is kept in order, such as a conversation.
    pub fn name_after(earlier: impl Iterator<Item = String>) -> String {
        Self::after(Vec::from_iter(earlier.map(Self)).iter(), Timestamp::now()).0
    }

    /// `None` for a folder's name that is no time.
    fn successor(&self) -> Option<Self> {
        let time = civil::DateTime::strptime(FORMAT, &self.0).ok()?;
        let next = time.checked_add(SignedDuration::from_micros(1)).ok()?;
        Some(Self(next.strftime(FORMAT).to_string()))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_the_time_unless_a_run_has_a_later_one() {
        for (earlier, expected) in [
            (&["20300601-115959-000000"][..], "20300601-120000-000000"),
            (&["20311231-235959-999999", "20310101-000000-000000"], "20320101-000000-000000"),
            // A stray folder does not hide the newest.
            (&["9999", "20310101-000000-000007"], "20310101-000000-000008"),
        ] {
            let earlier = Vec::from_iter(earlier.iter().map(|id| RunId(id.to_string())));
            assert_eq!(RunId::after(earlier.iter(), "2030-06-01T12:00:00Z".parse().unwrap()).0, expected);
        }
    }
}
