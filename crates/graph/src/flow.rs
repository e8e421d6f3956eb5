//! Whether a node runs, and how many times.

use hobble_policy::Hinted;
use serde_json::Value;

use crate::go_regex::GoRegex;
use crate::{Template, Values};

const MAX_ITEMS: usize = 10_000;

#[derive(Clone, Debug)]
pub struct Condition {
    pub(crate) value: Template,
    pub(crate) test: Test,
    pub(crate) negated: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Test {
    Equals(String),
    Matches(GoRegex),
}

#[derive(Clone, Debug)]
pub enum ForEach {
    Listed(Vec<Value>),
    /// Gives one or more JSON arrays, or an item on each line.
    Rendered(Template),
}

impl Condition {
    pub fn holds(&self, values: &dyn Values) -> Result<bool, Hinted> {
        let value = self.value.render(values)?;
        let met = match &self.test {
            // A command's output ends with a newline.
            Test::Equals(wanted) => value.trim() == wanted.trim(),
            Test::Matches(pattern) => pattern.is_match(&value),
        };
        Ok(met != self.negated)
    }
}

impl ForEach {
    /// The items of the list, of which there may be none.
    pub fn items(&self, values: &dyn Values) -> Result<Vec<Value>, Hinted> {
        let items = match self {
            Self::Listed(items) => items.clone(),
            Self::Rendered(template) => {
                split(template.render(values)?.trim_start_matches('\u{feff}').trim())?
            }
        };
        if items.len() > MAX_ITEMS {
            let message = format!("`for_each` has more than {MAX_ITEMS} items");
            return Err(Hinted::new(message, "group them into fewer items"));
        }
        Ok(items)
    }

    pub(crate) fn template(&self) -> Option<&Template> {
        if let Self::Rendered(template) = self { Some(template) } else { None }
    }
}

fn split(text: &str) -> Result<Vec<Value>, Hinted> {
    // Read as lines, a broken array or an object would start an agent for each bracket.
    if text.starts_with(['[', '{']) || text.starts_with("```") {
        let arrays = serde_json::Deserializer::from_str(text).into_iter::<Vec<Value>>();
        return arrays.collect::<Result<Vec<_>, _>>().map(|arrays| arrays.concat()).map_err(|error| {
            let message = format!("the value of `for_each` is not a JSON array: {error}");
            Hinted::new(message, "give the node that makes it an `output` schema, or print plain lines")
        });
    }
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    Ok(lines.take(MAX_ITEMS + 1).map(Value::from).collect())
}
