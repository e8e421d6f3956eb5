//! The keys that decide whether a node runs and how often: `when`, `for_each`, `retry` and `feedback`.

use super::Reader;
use super::fields::Fields;
use super::tokens::Owner;
use crate::flow::Test;
use crate::template::{Piece, Token};
use crate::{Cause, Condition, Feedback, ForEach, Retry, Template};

pub(crate) const WHEN_KEYS: &[&str] = &["value", "equals", "matches", "node", "result_matches", "not"];
pub(crate) const RETRY_KEYS: &[&str] = &["max", "on", "delay"];
pub(crate) const FEEDBACK_KEYS: &[&str] = &["rerun", "max"];

impl Reader<'_> {
    pub(super) fn when(&mut self, owner: Owner, node: &Fields) -> Option<Condition> {
        let fields = self.strict_fields(node.get("when")?, "`when`", WHEN_KEYS)?;
        let count = |keys: &[&str]| keys.iter().filter(|key| fields.has(key)).count();
        if count(&["value", "node"]) != 1 || count(&["equals", "matches", "result_matches"]) != 1 {
            let hint = "write `{value: TEXT, equals: TEXT}`, `{value: TEXT, matches: PATTERN}` or \
                        `{node: ID, result_matches: PATTERN}`";
            return self.refuse(node.key_span("when"), "`when` needs one thing to test and one test", hint);
        }
        let negated = self.boolean(&fields, "not").unwrap_or(false);
        let value = match self.text(&fields, "node") {
            Some(id) => self.artifact_of(owner, id.text, id.span).map(|node| {
                Template(vec![Piece::Token(Token::Artifact { name: id.text.to_owned(), node, inline: true })])
            }),
            None => self.varying(owner, &fields, "value", "use a token, such as `{{ inputs.NAME }}`"),
        };
        let test = match self.text(&fields, "equals") {
            Some(wanted) => Test::Equals(wanted.text.to_owned()),
            None => {
                let key = if fields.has("matches") { "matches" } else { "result_matches" };
                if fields.get(key)?.text() == Some("") {
                    self.report.error(fields.key_span(key), "this pattern is empty", "use `equals: ''`");
                }
                Test::Matches(self.pattern(&fields, key)?)
            }
        };
        Some(Condition { value: value?, test, negated })
    }

    pub(super) fn for_each(&mut self, owner: Owner, node: &Fields) -> Option<ForEach> {
        if node.get("for_each")?.items().is_none() {
            let hint = "write a list, or a token such as `{{ outputs.ID.files }}`";
            let template = self.varying(owner, node, "for_each", hint)?;
            if template.tokens().any(|token| token.artifact_path().is_some()) {
                let message = "this gives the artifact's path, not its items";
                self.report.error(node.key_span("for_each"), message, "add `| inline`");
            }
            return Some(ForEach::Rendered(template));
        }
        let items = self.list(node, "for_each")?;
        for item in items.iter().filter(|item| item.text().is_some_and(|text| text.contains("{{"))) {
            let hint = "put the token in the prompt or command";
            self.report.warning(item.span, "an item of a list stays as written", hint);
        }
        Some(ForEach::Listed(items.into_iter().map(|item| self.json(item, false)).collect()))
    }

    /// A template that makes sense only with a token in it.
    fn varying(&mut self, owner: Owner, fields: &Fields, key: &str, hint: &str) -> Option<Template> {
        let text = self.text(fields, key)?;
        let errors = self.report.error_count();
        let (template, _) = self.template(owner, text);
        if template.tokens().next().is_none() && errors == self.report.error_count() {
            self.report.error(text.span, format!("`{key}` holds no token"), hint);
        }
        Some(template)
    }

    pub(super) fn retry(&mut self, node: &Fields) -> Option<Retry> {
        let fields = self.fields(node.get("retry")?, "`retry`", RETRY_KEYS)?;
        let causes = self.texts(&fields, "on");
        let retry = Retry {
            max: self.integer(&fields, "max", 0..=u32::MAX.into()).map_or(0, |max| max as u32),
            on: causes.iter().filter_map(|cause| self.one_of(*cause, "on", &Cause::NAMED)).collect(),
            delay: self.duration(&fields, "delay").unwrap_or_default(),
        };
        if causes.is_empty() != (retry.max == 0) {
            let hint = "give both, as in `{max: 2, on: [verify_failed]}`";
            self.report.warning(node.key_span("retry"), "without `max` and `on`, nothing is retried", hint);
        }
        Some(retry)
    }

    /// The body is filled in once every node has been read.
    pub(super) fn feedback(&mut self, node: &Fields) -> Option<Feedback> {
        let fields = self.fields(node.get("feedback")?, "`feedback`", FEEDBACK_KEYS)?;
        if FEEDBACK_KEYS.iter().any(|key| !fields.has(key)) {
            let hint = "write `{rerun: ID, max: 2}`";
            self.report.error(node.key_span("feedback"), "`feedback` needs `rerun` and `max`", hint);
        }
        let max = self.integer(&fields, "max", 1..=u32::MAX.into());
        let rerun = self.text(&fields, "rerun")?;
        let rerun = self.find_node(rerun.text, rerun.span)?;
        Some(Feedback { rerun, max: max.map_or(1, |max| max as u32), body: Vec::new() })
    }
}
