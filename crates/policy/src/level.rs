//! The levels of caution that the user can choose.

use std::str::FromStr;

use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

/// How closely the user watches, from the most lenient to the strictest. None accepts everything.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Level {
    #[default]
    Balanced,
    Careful,
    ReadOnly,
}

impl Level {
    pub const ALL: [Self; 3] = [Self::Balanced, Self::Careful, Self::ReadOnly];

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Balanced => "works freely in the project, and asks about what cannot be undone",
            Self::Careful => "asks before every change and every command",
            Self::ReadOnly => "looks, and changes nothing",
        }
    }
}

impl FromStr for Level {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::deserialize(StrDeserializer::new(text))
    }
}
