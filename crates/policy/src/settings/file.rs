//! Reading a file of settings, with errors that point into it.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::Hinted;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

pub(super) const FORMAT_VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{}{}: {problem}", file.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
#[diagnostic(forward(problem))]
pub struct SettingsError {
    file: PathBuf,
    line: Option<usize>,
    problem: Hinted,
}

impl SettingsError {
    pub(super) fn new(file: &Path, problem: impl Into<Hinted>) -> Self {
        Self { file: file.to_owned(), line: None, problem: problem.into() }
    }
}

/// Gives the value of `${NAME}`, or says why there is none.
pub(super) type Variables<'a> = &'a dyn Fn(&str) -> Result<String, Hinted>;

pub(super) struct Source {
    pub(super) path: PathBuf,
    /// The file's text, which is empty if there is no such file.
    pub(super) text: String,
}

impl Source {
    pub(super) fn read(path: PathBuf) -> Result<Self, SettingsError> {
        let text = path.metadata().and_then(|metadata| match metadata.len() {
            _ if !metadata.is_file() => Err(io::Error::other("it is not a regular file")),
            ..=MAX_FILE_BYTES => io::read_to_string(File::open(&path)?.take(MAX_FILE_BYTES)),
            _ => Err(io::Error::other("it is over the limit of 1 MiB")),
        });
        match text {
            Ok(text) => Ok(Self { path, text }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self { path, text: String::new() }),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(SettingsError::new(&path, Hinted::new("it is not UTF-8", "save it as UTF-8")))
            }
            Err(error) => Err(SettingsError::new(&path, error)),
        }
    }

    pub(super) fn parse<T: DeserializeOwned + Default>(
        &self,
        variables: Option<Variables>,
    ) -> Result<T, SettingsError> {
        if self.text.is_empty() {
            return Ok(T::default());
        }
        let mistake = |error: toml::de::Error| self.error(error.span(), with_suggestion(error.message()));
        let mut table = DeTable::parse(&self.text).map_err(mistake)?;
        // First, since the keys of a later version would be called mistakes.
        if let Some(version) = table.get_mut().remove("version") {
            let number = version.get_ref().as_integer().map(ToString::to_string);
            if number != Some(FORMAT_VERSION.to_string()) {
                let problem = Hinted::new(
                    format!("this hobble reads only `version = {FORMAT_VERSION}`"),
                    "upgrade hobble, if a newer one wrote this",
                );
                return Err(self.error(Some(version.span()), problem));
            }
        }
        if let Some(variables) = variables {
            table.get_mut().iter_mut().try_for_each(|(_, value)| self.expand(value, variables))?;
        }
        T::deserialize(Deserializer::from(table)).map_err(mistake)
    }

    /// Expands variables. This comes after parsing, so that a variable's value stays one string whatever it holds.
    fn expand(&self, value: &mut Spanned<DeValue>, variables: Variables) -> Result<(), SettingsError> {
        let span = value.span();
        match value.get_mut() {
            DeValue::String(text) => {
                *text = expanded(text, variables).map_err(|problem| self.error(Some(span), problem))?.into();
                Ok(())
            }
            DeValue::Array(items) => items.iter_mut().try_for_each(|item| self.expand(item, variables)),
            DeValue::Table(table) => {
                table.iter_mut().try_for_each(|(_, value)| self.expand(value, variables))
            }
            _ => Ok(()),
        }
    }

    fn error(&self, span: Option<Range<usize>>, problem: Hinted) -> SettingsError {
        let line =
            span.map(|span| 1 + self.text.bytes().take(span.start).filter(|byte| *byte == b'\n').count());
        SettingsError { file: self.path.clone(), line, problem }
    }
}

fn expanded(mut text: &str, variables: Variables) -> Result<String, Hinted> {
    let mut done = String::new();
    while let Some((before, after)) = text.split_once("${") {
        let (name, rest) = after.split_once('}').ok_or("`${` has no `}`")?;
        done.extend([before, &variables(name)?]);
        text = rest;
    }
    Ok(done + text)
}

/// Serde says "unknown field `x`, expected one of `a`, `b`".
fn with_suggestion(message: &str) -> Hinted {
    let mut names = message.split('`').skip(1).step_by(2);
    let given = names.next().filter(|_| message.starts_with("unknown ")).unwrap_or_default().to_lowercase();
    let scored = names.map(|name| (strsim::jaro_winkler(&given, name), name));
    let message =
        message.replacen("unknown field", "unknown key", 1).replacen("unknown variant", "unknown value", 1);
    match scored.filter(|(score, _)| *score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, likely)) => Hinted::new(message, format!("did you mean `{likely}`?")),
        None => message.into(),
    }
}
