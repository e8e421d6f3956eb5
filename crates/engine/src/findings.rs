//! What a `review` node has found over its rounds. The reviewer reports; these rules give the verdict.

use hobble_policy::printable_line;
use serde::{Deserialize, Serialize};

use crate::EngineError;

const FORM: &str = r#"Reply with nothing but JSON of this form:
{"criteria": [{"id": "C1", "met": true, "why": "..."}],
 "findings": [{"severity": "P1", "location": "...", "problem": "...", "required": "...", "origin": "original"}],
 "resolved": ["F1"]}
- "criteria" has one entry for each criterion listed below. One that is not met blocks the work.
- "findings" has only what is not yet among the earlier findings. P0 is a catastrophe, such as lost data or a hole that can be
  exploited. P1 is a defect for which you can name the trigger and the effect. P2 is advice, and never blocks.
  A matter of taste is no finding. "required" is the outcome that would settle it.
- "origin" is "repair" if a repair since the last review caused it, "uncovered" if an earlier finding hid it, and
  otherwise "original". After the first round an original P1 is put off to the report, and does not block.
- "resolved" names the earlier findings that you have seen to be mended. One that you leave out stays open."#;

/// A review's findings over all its rounds, which are the node's artifact.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Findings {
    version: Version,
    pub(crate) commit: String,
    criteria: Vec<Ruling>,
    findings: Vec<Entry>,
}

#[derive(Default, Deserialize, Serialize)]
enum Version {
    #[default]
    #[serde(rename = "1")]
    First,
}

#[derive(Deserialize, Serialize)]
struct Ruling {
    id: String,
    /// The criterion's text, which hobble fills in.
    #[serde(default)]
    criterion: String,
    met: bool,
    why: String,
}

#[derive(Deserialize, Serialize)]
struct Entry {
    id: String,
    standing: FindingStatus,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Deserialize, Serialize)]
struct Finding {
    severity: Severity,
    location: String,
    problem: String,
    required: String,
    origin: Origin,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
enum Severity {
    P0,
    P1,
    P2,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Origin {
    Original,
    Repair,
    Uncovered,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FindingStatus {
    Open,
    Resolved,
    Deferred,
}

/// A reviewer's reply that covers every criterion and names only known findings.
#[derive(Deserialize)]
pub(crate) struct Review {
    criteria: Vec<Ruling>,
    findings: Vec<Finding>,
    #[serde(default)]
    resolved: Vec<String>,
}

impl Findings {
    pub(crate) fn stored(text: &str) -> Result<Self, EngineError> {
        serde_json::from_str(text).map_err(EngineError::Findings)
    }

    pub(crate) fn instructions(&self, criteria: &[String]) -> String {
        let findings = serde_json::json!(self.findings);
        let criteria = String::from_iter(numbered(criteria).map(|(id, text)| format!("\n{id}: {text}")));
        format!("\n\n{FORM}\n\nThe criteria:{criteria}\n\nThe earlier findings: {findings}")
    }

    /// Checks a reviewer's reply against the criteria. The errors are in words for the reviewer.
    pub(crate) fn read(&self, reply: &str, criteria: &[String]) -> Result<Review, Vec<String>> {
        let braces = reply.find('{').zip(reply.rfind('}')).and_then(|(start, end)| reply.get(start..=end));
        let mut review: Review = serde_json::from_str(braces.unwrap_or(reply))
            .map_err(|error| vec![printable_line(&format!("it is not JSON of that form: {error}"))])?;
        let (mut given, mut errors) = (std::mem::take(&mut review.criteria), Vec::new());
        for (id, text) in numbered(criteria) {
            match <[Ruling; 1]>::try_from(Vec::from_iter(given.extract_if(.., |ruling| ruling.id == id))) {
                Ok([ruling]) => review.criteria.push(Ruling { criterion: text.clone(), ..ruling }),
                Err(_) => errors.push(format!("`criteria` needs exactly one entry for `{id}`")),
            }
        }
        errors.extend(given.iter().map(|ruling| printable_line(&format!("`{}` is no criterion", ruling.id))));
        let unknown = review.resolved.iter().filter(|id| self.findings.iter().all(|entry| entry.id != **id));
        errors.extend(unknown.map(|id| printable_line(&format!("`{id}` is no earlier finding"))));
        if errors.is_empty() { Ok(review) } else { Err(errors) }
    }

    pub(crate) fn take_in(&mut self, review: Review, commit: String) {
        let is_repair = self.blockers().next().is_some();
        for entry in self.findings.iter_mut().filter(|entry| review.resolved.contains(&entry.id)) {
            entry.standing = FindingStatus::Resolved;
        }
        for finding in review.findings {
            let blocks = match finding.severity {
                Severity::P0 => true,
                Severity::P1 => !is_repair || finding.origin != Origin::Original,
                Severity::P2 => false,
            };
            let standing = if blocks { FindingStatus::Open } else { FindingStatus::Deferred };
            let id = format!("F{}", self.findings.len() + 1);
            match self.findings.iter_mut().find(|entry| entry.finding.key() == finding.key()) {
                Some(known) if blocks => (known.standing, known.finding) = (standing, finding),
                Some(known)
                    if known.standing == FindingStatus::Resolved && finding.severity == Severity::P1 =>
                {
                    known.standing = FindingStatus::Open;
                }
                Some(_) => {}
                None => self.findings.push(Entry { id, standing, finding }),
            }
        }
        (self.commit, self.criteria) = (commit, review.criteria);
    }

    /// What keeps the review from passing, in words.
    pub(crate) fn blockers(&self) -> impl Iterator<Item = String> {
        let unmet = self.criteria.iter().filter(|ruling| !ruling.met);
        let unmet = unmet.map(|Ruling { criterion, why, .. }| format!("not met: {criterion} ({why})"));
        unmet.chain(self.described(FindingStatus::Open))
    }

    /// Each criterion, and whether it is met.
    pub(crate) fn rulings(&self) -> impl Iterator<Item = (&str, bool)> {
        self.criteria.iter().map(|ruling| (ruling.criterion.as_str(), ruling.met))
    }

    pub(crate) fn described(&self, standing: FindingStatus) -> impl Iterator<Item = String> {
        self.findings.iter().filter(move |entry| entry.standing == standing).map(Entry::describe)
    }
}

fn numbered(criteria: &[String]) -> impl Iterator<Item = (String, &String)> {
    (1..).map(|number| format!("C{number}")).zip(criteria)
}

impl Entry {
    fn describe(&self) -> String {
        let Finding { severity, location, problem, .. } = &self.finding;
        format!("{} ({severity:?}) {location}: {problem}", self.id)
    }
}

impl Finding {
    fn key(&self) -> [String; 2] {
        let plain = |text: &String| Vec::from_iter(text.split_whitespace()).join(" ").to_lowercase();
        [&self.location, &self.problem].map(plain)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::FindingStatus::{Deferred, Open, Resolved};
    use super::*;

    fn round(findings: &mut Findings, found: &[[&str; 3]], resolved: &[&str]) -> Vec<FindingStatus> {
        let finding = |[problem, severity, origin]: &[&str; 3]| json!({"severity": severity, "location": "a", "problem": problem, "required": "", "origin": origin});
        let reply = json!({"criteria": [], "findings": Vec::from_iter(found.iter().map(finding)), "resolved": resolved});
        findings.take_in(findings.read(&reply.to_string(), &[]).unwrap(), String::new());
        findings.findings.iter().map(|entry| entry.standing).collect()
    }

    #[test]
    fn silence_closes_nothing_and_a_late_finding_blocks_only_with_cause() {
        let findings = &mut Findings::default();
        let first = [["a", "P1", "original"], ["b", "P2", "original"]];
        assert_eq!(round(findings, &first, &[]), [Open, Deferred]);
        assert_eq!(round(findings, &[["c", "P1", "original"]], &[]), [Open, Deferred, Deferred]);
        assert_eq!(round(findings, &[["d", "P1", "repair"]], &["F1"]), [Resolved, Deferred, Deferred, Open]);
        let again = [["A ", "P1", "original"], ["c", "P0", "original"]];
        assert_eq!(round(findings, &again, &["F4"]), [Open, Deferred, Open, Resolved]);
        round(findings, &[], &["F1", "F3"]);
        assert_eq!(findings.blockers().count(), 0);
    }

    #[test]
    fn a_reply_must_rule_on_each_criterion_and_invent_no_id() {
        let reply = r#"Done: {"criteria": [], "findings": [], "resolved": ["F7"]}"#;
        assert_eq!(Findings::default().read(reply, &["tidy".into()]).err().unwrap().len(), 2);
    }
}
