//! `find`, whose arguments are a language of their own.

use crate::effect::SOME_NAME;
use crate::shell::{UNKNOWN, Value};

/// Words that leave no file out, or next to none.
const UNSELECTIVE: &[&str] = &["-depth", "-maxdepth", "-mindepth", "-print", "-print0", "-type", "-xdev"];

#[derive(Default)]
pub(crate) struct Search<'a> {
    pub roots: Vec<Value>,
    pub deletes: bool,
    pub commands: Vec<&'a [Value]>,
    /// Files that it writes its results to.
    pub reports: Vec<&'a Value>,
    pub prints_paths: bool,
    /// Whether an unknown word could be an action.
    pub is_uncertain: bool,
    names: Vec<&'a str>,
    alternatives: usize,
    is_selective: bool,
}

pub(crate) fn read(arguments: &[Value]) -> Search<'_> {
    let is_leading_option = |word: &&Value| matches!(&*word.text, "-E" | "-H" | "-L" | "-P" | "--");
    let (_, arguments) = arguments.split_at(arguments.iter().take_while(is_leading_option).count());
    let root_count = arguments.iter().take_while(|word| !word.text.starts_with(['-', '(', '!'])).count();
    let (roots, mut rest) = arguments.split_at(root_count);
    let mut search = Search { roots: roots.into(), prints_paths: true, ..Search::default() };
    search.is_uncertain = roots.iter().any(|root| root.text.starts_with(UNKNOWN));
    let mut is_negated = false;
    while let Some(word) = rest.split_off_first() {
        match &*word.text {
            "-delete" => search.deletes = true,
            "-exec" | "-execdir" | "-ok" | "-okdir" => {
                let length = rest.iter().take_while(|word| !matches!(&*word.text, ";" | "+")).count();
                search.commands.extend(rest.split_off(..length));
                search.prints_paths = false;
            }
            "-fls" | "-fprint" | "-fprint0" | "-fprintf" => search.reports.extend(rest.split_off_first()),
            "-files0-from" => search.roots.push(Value::new("\0")),
            "-ls" | "-printf" => search.prints_paths = false,
            "-name" | "-iname" => {
                let name = rest.split_off_first().and_then(Value::known);
                let is_pruned = rest.first().is_some_and(|next| &*next.text == "-prune");
                search.is_selective |= is_negated || name != Some("*");
                search.names.extend(name.filter(|name| !is_negated && !is_pruned && !name.contains('/')));
            }
            "-o" | "-or" => search.alternatives += 1,
            "!" | "-not" => is_negated = true,
            other => {
                search.is_uncertain |= other.starts_with(UNKNOWN);
                search.is_selective |= other.starts_with('-') && !UNSELECTIVE.contains(&other);
            }
        }
    }
    if search.roots.is_empty() {
        search.roots.push(Value::new("."));
    }
    search
}

impl Search<'_> {
    /// Paths that stand for whatever it finds.
    pub(crate) fn found(&self) -> impl Iterator<Item = Value> {
        let mut tails: Vec<_> = self.names.iter().map(|name| format!("/{SOME_NAME}/{name}")).collect();
        if !self.is_selective {
            tails = vec!["/*".into()];
        } else if self.names.len() <= self.alternatives {
            tails.push(format!("/{SOME_NAME}"));
        }
        self.roots
            .iter()
            .flat_map(move |root| tails.clone().into_iter().map(|tail| root.followed_by(&Value::new(&tail))))
    }
}
