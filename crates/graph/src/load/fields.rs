//! Typed values out of YAML mappings, by oh-my-graph's reading rules.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use hobble_policy::{Explain, Hinted};

use super::Reader;
use super::check::CHECK_KEYS;
use super::yaml::{Kind, Value};
use crate::diagnostics::Span;
use crate::duration;

/// A mapping's keys, with its `<<` merges applied.
pub(super) struct Fields<'v> {
    span: Span,
    entries: BTreeMap<&'v str, (Span, &'v Value)>,
}

#[derive(Clone, Copy)]
pub(super) struct Text<'v> {
    pub(super) text: &'v str,
    pub(super) span: Span,
}

impl<'v> Fields<'v> {
    /// Null means absent.
    pub(super) fn get(&self, key: &str) -> Option<&'v Value> {
        self.entries.get(key).map(|&(_, value)| value).filter(|value| !value.is_null())
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// The value of a key, if that is text. Nothing is reported.
    pub(super) fn peek(&self, key: &str) -> Option<&'v str> {
        self.get(key)?.text()
    }

    /// Where the key is, or else the mapping that lacks it.
    pub(super) fn key_span(&self, key: &str) -> Span {
        self.entries.get(key).map_or(self.span, |&(span, _)| span)
    }

    /// Null values too.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Text<'v>, &'v Value)> {
        self.entries.iter().map(|(&text, &(span, value))| (Text { text, span }, value))
    }

    pub(super) fn none(span: Span) -> Self {
        Self { span, entries: BTreeMap::new() }
    }
}

impl Reader<'_> {
    pub(super) fn fields<'v>(&mut self, value: &'v Value, what: &str, known: &[&str]) -> Option<Fields<'v>> {
        let fields = self.entries_among(value, what, known)?;
        for (key, _) in fields.iter().filter(|(key, _)| !known.contains(&key.text)) {
            self.unknown_key(key.text, key.span, what, known);
        }
        Some(fields)
    }

    /// Reads a mapping that oh-my-graph lacks, and refuses unknown keys: no file relies on an unknown key
    /// being ignored there.
    pub(super) fn strict_fields<'v>(
        &mut self,
        value: &'v Value,
        what: &str,
        known: &[&str],
    ) -> Option<Fields<'v>> {
        let fields = self.entries_among(value, what, known)?;
        for (Text { text, span }, _) in fields.iter().filter(|(key, _)| !known.contains(&key.text)) {
            let hint = suggest(text, known.iter().copied(), &format!("it has {}", known.join(", ")));
            self.report.error(span, format!("{what} has no key `{text}`"), hint);
        }
        Some(fields)
    }

    /// A mapping with any keys.
    pub(super) fn entries<'v>(&mut self, value: &'v Value, what: &str) -> Option<Fields<'v>> {
        self.entries_among(value, what, &[])
    }

    fn entries_among<'v>(&mut self, value: &'v Value, what: &str, known: &[&str]) -> Option<Fields<'v>> {
        let mut fields = Fields::none(value.span);
        if value.is_null() {
            return Some(fields);
        }
        // The first to set a key wins: the mapping itself, then its merges in order.
        let mut mappings = vec![value];
        while let Some(mapping) = mappings.pop() {
            let Kind::Mapping(entries) = &mapping.kind else {
                let hint = match known {
                    [] => "write `key: value` pairs".to_owned(),
                    _ => format!("write `key: value` pairs, with keys among {}", known.join(", ")),
                };
                return self.refuse(mapping.span, format!("{what} must be a mapping"), hint);
            };
            let mut seen = HashSet::new();
            for (key, value) in entries.iter() {
                let Some(Text { text: name, span }) = self.scalar(key, "a key") else { continue };
                if !seen.insert(name) {
                    self.report.error(span, format!("`{name}` is set twice"), "keep one of them");
                } else if key.unquoted() == Some("<<") {
                    match &value.kind {
                        Kind::List(merged) => mappings.extend(merged.iter().rev()),
                        _ => mappings.push(value),
                    }
                } else {
                    fields.entries.entry(name).or_insert((span, value));
                }
            }
        }
        Some(fields)
    }

    fn unknown_key(&mut self, name: &str, span: Span, what: &str, known: &[&str]) {
        let message = format!("{what} has no key `{name}`");
        // `notes` is one letter from `nodes`, but people mean it.
        if let Some(likely) = near_miss(name, known.iter().copied()).filter(|_| name != "notes") {
            self.report.error(span, message, format!("did you mean `{likely}`?"));
        } else if CHECK_KEYS.contains(&name) && known.contains(&"success_check") {
            self.report.error(span, message, "move it under `success_check`");
        } else if ["depends_on", "when", "success_check"].contains(&name) {
            // Ignored, these would let a node run too early or unchecked.
            self.report.error(span, message, "it belongs on the node; check its indentation");
        } else {
            self.report.warning(span, message, "it is ignored; remove it, or make it a comment");
        }
    }

    pub(super) fn scalar<'v>(&mut self, value: &'v Value, what: &str) -> Option<Text<'v>> {
        let hint = "quote text that starts with `{` or `[`";
        let text = value.text().or_else(|| self.refuse(value.span, format!("{what} must be text"), hint))?;
        Some(Text { text, span: value.span })
    }

    pub(super) fn text<'v>(&mut self, fields: &Fields<'v>, key: &str) -> Option<Text<'v>> {
        self.scalar(fields.get(key)?, &format!("`{key}`"))
    }

    /// Like `text`, for a key whose empty value means its default.
    pub(super) fn filled_text<'v>(&mut self, fields: &Fields<'v>, key: &str) -> Option<Text<'v>> {
        self.text(fields, key).filter(|value| !value.text.is_empty())
    }

    /// An absent list is empty, and null items are dropped.
    pub(super) fn list<'v>(&mut self, fields: &Fields<'v>, key: &str) -> Option<Vec<&'v Value>> {
        let Some(value) = fields.get(key) else { return Some(Vec::new()) };
        let Kind::List(items) = &value.kind else {
            let hint = format!("write `{key}: [a, b]`, or start each item with `- `");
            return self.refuse(value.span, format!("`{key}` must be a list"), hint);
        };
        Some(items.iter().filter(|item| !item.is_null()).collect())
    }

    pub(super) fn texts<'v>(&mut self, fields: &Fields<'v>, key: &str) -> Vec<Text<'v>> {
        let what = format!("an item of `{key}`");
        self.list(fields, key).into_iter().flatten().filter_map(|item| self.scalar(item, &what)).collect()
    }

    pub(super) fn strings(&mut self, fields: &Fields, key: &str) -> Vec<String> {
        self.texts(fields, key).iter().map(|item| item.text.to_owned()).collect()
    }

    pub(super) fn choice<T: Copy>(&mut self, fields: &Fields, key: &str, choices: &[(&str, T)]) -> Option<T> {
        let written = self.filled_text(fields, key)?;
        self.one_of(written, key, choices)
    }

    pub(super) fn one_of<T: Copy>(&mut self, written: Text, key: &str, choices: &[(&str, T)]) -> Option<T> {
        if let Some(&(_, choice)) = choices.iter().find(|(name, _)| *name == written.text) {
            return Some(choice);
        }
        let names = choices.iter().map(|(name, _)| *name);
        let all = format!("use `{}`", Vec::from_iter(names.clone()).join("` or `"));
        let hint = suggest(written.text, names, &all);
        self.refuse(written.span, format!("`{key}` cannot be `{}`", written.text), hint)
    }

    /// The error's own hint is used, if it has one.
    pub(super) fn spelled<T: FromStr<Err: Explain>>(&mut self, written: Text) -> Option<T> {
        let Hinted { message, hint } = match written.text.parse::<T>() {
            Ok(value) => return Some(value),
            Err(error) => error.hinted(),
        };
        self.refuse(written.span, message, hint.as_deref().unwrap_or("correct it, or remove it"))
    }

    pub(super) fn forbid(&mut self, fields: &Fields, keys: &[&str], why: &str, hint: &str) {
        for key in keys.iter().filter(|key| fields.has(key)) {
            self.report.error(fields.key_span(key), format!("`{key}` {why}"), hint);
        }
    }

    pub(super) fn require_name(&mut self, name: Text, what: &str) -> bool {
        let is_name = name.text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if !is_name {
            let hint = "start with an ASCII letter or digit, and go on with those, `.`, `_` or `-`";
            self.report.error(name.span, format!("`{}` cannot be {what}", name.text), hint);
        }
        is_name
    }

    pub(super) fn boolean(&mut self, fields: &Fields, key: &str) -> Option<bool> {
        let (problem, hint) = ("must be true or false", "write `true` or `false`, without quotes");
        self.parsed(fields, key, problem, hint, |value| {
            match (value.text()?.to_ascii_lowercase().as_str(), value.unquoted()) {
                ("true", Some(_)) | ("yes" | "y" | "on", _) => Some(true),
                ("false", Some(_)) | ("no" | "n" | "off", _) => Some(false),
                _ => None,
            }
        })
    }

    /// A fraction is cut off.
    pub(super) fn integer(&mut self, fields: &Fields, key: &str, range: RangeInclusive<i64>) -> Option<i64> {
        let problem = match *range.end() {
            i64::MAX => "must be a number".to_owned(),
            end => format!("must be a number from {} to {end}", range.start()),
        };
        self.parsed(fields, key, &problem, "write it in digits, without quotes", |value| {
            let text = value.unquoted()?;
            let fraction = || text.replace('_', "").parse().ok().filter(|number: &f64| number.is_finite());
            whole_number(text).or_else(|| Some(fraction()? as i64)).filter(|number| range.contains(number))
        })
    }

    pub(super) fn number(&mut self, fields: &Fields, key: &str) -> Option<f64> {
        self.parsed(fields, key, "must be a number", "write it in digits, without quotes", |value| {
            value.unquoted()?.replace('_', "").parse().ok().filter(|number: &f64| number.is_finite())
        })
    }

    /// Converts a value to JSON. Unless `typed`, every scalar is a string that keeps its spelling, as `1.10`
    /// does.
    pub(super) fn json(&mut self, value: &Value, typed: bool) -> serde_json::Value {
        match &value.kind {
            Kind::Null => serde_json::Value::Null,
            Kind::Scalar { text, quoted } => {
                let plain = (typed && !quoted).then(|| serde_json::from_str(text).ok()).flatten();
                plain.unwrap_or_else(|| text.as_ref().into())
            }
            Kind::List(items) => items.iter().map(|item| self.json(item, typed)).collect(),
            Kind::Mapping(_) => {
                let fields = self.entries(value, "this");
                let fields = fields.iter().flat_map(Fields::iter);
                fields.map(|(key, value)| (key.text, self.json(value, typed))).collect()
            }
        }
    }

    pub(super) fn count(&mut self, fields: &Fields, key: &str) -> Option<usize> {
        let (problem, hint) = ("must be a whole number, 0 or more", "write it in digits, without quotes");
        self.parsed(fields, key, problem, hint, |value| whole_number(value.unquoted()?)?.try_into().ok())
    }

    pub(super) fn duration(&mut self, fields: &Fields, key: &str) -> Option<Duration> {
        let (problem, hint) = ("must be a duration above zero", "write it like `90s`, `20m` or `1h30m`");
        self.filled_text(fields, key)?;
        self.parsed(fields, key, problem, hint, |value| duration::parse(value.text()?))
    }

    fn parsed<T>(
        &mut self,
        fields: &Fields,
        key: &str,
        problem: &str,
        hint: &str,
        parse: impl Fn(&Value) -> Option<T>,
    ) -> Option<T> {
        let value = fields.get(key)?;
        parse(value).or_else(|| self.refuse(value.span, format!("`{key}` {problem}"), hint))
    }
}

/// Parses a number as Go does: `1_0` is 10, `010` is 8 and `0x10` is 16.
fn whole_number(text: &str) -> Option<i64> {
    let text = text.replace('_', "").to_ascii_lowercase();
    let (sign, digits) =
        text.strip_prefix('-').map_or((1, text.trim_start_matches('+')), |digits| (-1, digits));
    let prefixed =
        |(prefix, radix)| Some((digits.strip_prefix(prefix).filter(|rest| !rest.is_empty())?, radix));
    let (digits, radix) =
        [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)].into_iter().find_map(prefixed).unwrap_or((digits, 10));
    i64::from_str_radix(digits, radix).ok()?.checked_mul(sign)
}

/// The hint for a name that is none of `names`.
pub(super) fn suggest<'a>(written: &str, names: impl Iterator<Item = &'a str>, otherwise: &str) -> String {
    near_miss(written, names).map_or(otherwise.to_owned(), |likely| format!("did you mean `{likely}`?"))
}

/// The name that `written` is one slip away from (two, for a long name), letter case and `-` or `_` aside.
pub(crate) fn near_miss<'a>(written: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    const MAX_BYTES: usize = 64;
    let plain = |name: &str| name.to_lowercase().replace(['_', '-', ' '], "");
    let written = (written.len() <= MAX_BYTES).then(|| plain(written))?;
    names
        .filter(|name| name.len() <= MAX_BYTES)
        .map(|name| (strsim::osa_distance(&written, &plain(name)), name))
        .filter(|&(slips, name)| slips <= if name.len() >= 8 { 2 } else { 1 })
        .min()
        .map(|(_, name)| name)
}
