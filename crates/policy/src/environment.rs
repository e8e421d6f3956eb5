//! hobble's environment, read once at its start and passed around as a value.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

/// The variables that hobble was started with. No child inherits them: each gets a selection.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// Takes the given variables. Those that are not UTF-8 are left out, so they are never passed on.
    pub fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let as_text =
            |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
        Self(variables.into_iter().filter_map(as_text).collect())
    }

    /// A variable's value. An empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn absolute_path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    /// The absolute entries of `PATH`. A relative one would mean whichever project hobble is in.
    pub fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(self.get("PATH").unwrap_or_default()).filter(|dir| dir.is_absolute())
    }

    pub fn select(&self, names: &[&str]) -> BTreeMap<String, String> {
        names.iter().filter_map(|&name| Some((name.to_owned(), self.get(name)?.to_owned()))).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}
