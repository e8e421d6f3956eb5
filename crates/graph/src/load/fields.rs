//! Typed values out of YAML mappings, by oh-my-graph's reading rules.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use super::Reader;
use super::node::CHECK_KEYS;
use crate::diagnostics::Span;
use crate::duration;
use crate::yaml::{Kind, Value};

/// A mapping's known keys, with its `<<` merges applied.
pub(super) struct Fields<'v> {
    span: Span,
    entries: BTreeMap<&'v str, (Span, &'v Value<'v>)>,
}

#[derive(Clone, Copy)]
pub(super) struct Text<'v> {
    pub(super) text: &'v str,
    pub(super) span: Span,
}

impl<'v> Fields<'v> {
    /// Null means absent.
    pub(super) fn get(&self, key: &str) -> Option<&'v Value<'v>> {
        self.entries.get(key).map(|&(_, value)| value).filter(|value| !value.is_null())
    }

    /// Where the key is, or else the mapping that lacks it.
    pub(super) fn key_span(&self, key: &str) -> Span {
        self.entries.get(key).map_or(self.span, |&(span, _)| span)
    }

    pub(super) fn none(span: Span) -> Self {
        Self { span, entries: BTreeMap::new() }
    }
}

impl Reader<'_> {
    pub(super) fn fields<'v>(&mut self, value: &'v Value, what: &str, known: &[&str]) -> Option<Fields<'v>> {
        let mut fields = Fields::none(value.span);
        if value.is_null() {
            return Some(fields);
        }
        // The first to set a key wins: the mapping itself, then its merges in order.
        let mut mappings = vec![value];
        while let Some(mapping) = mappings.pop() {
            let Kind::Mapping(entries) = &mapping.kind else {
                let hint =
                    format!("write `key: value` pairs, such as `{}: ...`", known.first().unwrap_or(&""));
                self.report.error(mapping.span, format!("{what} must be a mapping"), hint);
                return None;
            };
            let mut seen = HashSet::new();
            for (key, value) in entries {
                let Some(Text { text: name, span }) = self.scalar(key, "a key") else { continue };
                if !seen.insert(name) {
                    self.report.error(span, format!("`{name}` is set twice"), "keep one of them");
                } else if key.unquoted() == Some("<<") {
                    match &value.kind {
                        Kind::List(merged) => mappings.extend(merged.iter().rev().map(|value| &**value)),
                        _ => mappings.push(value),
                    }
                } else if known.contains(&name) {
                    fields.entries.entry(name).or_insert((span, value));
                } else {
                    self.unknown_key(name, span, what, known);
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
        } else {
            self.report.warning(span, message, "it is ignored; remove it, or make it a comment");
        }
    }

    fn scalar<'v>(&mut self, value: &'v Value, what: &str) -> Option<Text<'v>> {
        if value.text().is_none() {
            self.report.error(
                value.span,
                format!("{what} must be text"),
                "quote text that starts with `{` or `[`",
            );
        }
        Some(Text { text: value.text()?, span: value.span })
    }

    pub(super) fn text<'v>(&mut self, fields: &Fields<'v>, key: &str) -> Option<Text<'v>> {
        self.scalar(fields.get(key)?, &format!("`{key}`"))
    }

    /// Like `text`, for a key whose empty value means its default.
    pub(super) fn filled_text<'v>(&mut self, fields: &Fields<'v>, key: &str) -> Option<Text<'v>> {
        self.text(fields, key).filter(|value| !value.text.is_empty())
    }

    /// An absent list is empty, and null items are dropped.
    pub(super) fn list<'v>(&mut self, fields: &Fields<'v>, key: &str) -> Option<Vec<&'v Value<'v>>> {
        let Some(value) = fields.get(key) else { return Some(Vec::new()) };
        let Kind::List(items) = &value.kind else {
            let hint = format!("write `{key}: [a, b]`, or start each item with `- `");
            self.report.error(value.span, format!("`{key}` must be a list"), hint);
            return None;
        };
        Some(items.iter().map(|item| &**item).filter(|item| !item.is_null()).collect())
    }

    pub(super) fn texts<'v>(&mut self, fields: &Fields<'v>, key: &str) -> Vec<Text<'v>> {
        let what = format!("an item of `{key}`");
        self.list(fields, key).into_iter().flatten().filter_map(|item| self.scalar(item, &what)).collect()
    }

    /// `later` holds the values that oh-my-graph has and this version cannot run.
    pub(super) fn choice<T: Copy>(
        &mut self,
        fields: &Fields,
        key: &str,
        choices: &[(&str, T)],
        later: &[&str],
    ) -> Option<T> {
        let Text { text, span } = self.filled_text(fields, key)?;
        let chosen = choices.iter().find(|(name, _)| *name == text).map(|&(_, choice)| choice);
        if later.contains(&text) {
            self.cannot_run_yet(span, &format!("{key}: {text}"));
        } else if chosen.is_none() {
            let names: Vec<_> = choices.iter().map(|(name, _)| format!("`{name}`")).collect();
            self.report.error(
                span,
                format!("`{key}` cannot be `{text}`"),
                format!("use {}", names.join(" or ")),
            );
        }
        chosen
    }

    pub(super) fn cannot_run_yet(&mut self, span: Span, feature: &str) {
        let message = format!("this version of hobble cannot run `{feature}` yet");
        self.report.error(span, message, "remove it; to ignore it would change what the graph does");
    }

    pub(super) fn boolean(&mut self, fields: &Fields, key: &str) -> Option<bool> {
        self.parsed(
            fields,
            key,
            "must be true or false",
            "write `true` or `false`, without quotes",
            |value| match (value.text()?.to_ascii_lowercase().as_str(), value.unquoted()) {
                ("true", Some(_)) | ("yes" | "y" | "on", _) => Some(true),
                ("false", Some(_)) | ("no" | "n" | "off", _) => Some(false),
                _ => None,
            },
        )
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
        let parsed = parse(value);
        if parsed.is_none() {
            self.report.error(value.span, format!("`{key}` {problem}"), hint);
        }
        parsed
    }
}

/// As in Go: `1_0` is 10, `010` is 8 and `0x10` is 16.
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

/// The name that `written` is one slip away from (two, for a long name), letter case and `-` or `_` aside.
pub(super) fn near_miss<'a>(written: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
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
