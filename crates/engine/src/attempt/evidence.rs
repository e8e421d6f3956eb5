//! What ties an attempt to a commit: its citations, its review, and the folders that must stay as they are.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hobble_graph::{Citation, as_text};
use hobble_journal::Fault;
use hobble_policy::printable_line;
use serde_json::Value;

use super::{Attempt, AttemptFailure};
use crate::EngineError;
use crate::findings::Findings;
use crate::fingerprint::fingerprint;

const MAX_CITATIONS: usize = 500;
const MAX_OBJECTIONS: usize = 10;

impl<'a> Attempt<'a> {
    /// Every rule that the reply is held to, for the end of the prompt.
    pub(super) fn rules_of_evidence(&self) -> Result<String, AttemptFailure> {
        let mut text = String::new();
        if let Some(least) = self.node.check.min_citations {
            text += &format!("\n\n{} Give at least {least}.", Citation::HOW_TO);
        }
        if let Some((findings, criteria)) = self.under_review()? {
            text += &findings.instructions(&criteria);
        }
        Ok(text)
    }

    /// Why a reply that fits its `output` cannot be taken all the same.
    pub(super) fn objections(&self, reply: &str) -> Result<Vec<String>, AttemptFailure> {
        let review = self.under_review()?;
        let mut all =
            review.and_then(|(findings, criteria)| findings.read(reply, &criteria).err()).unwrap_or_default();
        if let Some(least) = self.node.check.min_citations {
            all.extend(self.wrong_citations(reply, least)?);
        }
        all.truncate(MAX_OBJECTIONS);
        Ok(all)
    }

    fn wrong_citations(&self, reply: &str, least: usize) -> Result<Vec<String>, AttemptFailure> {
        let json = serde_json::from_str(reply).unwrap_or_else(|_| Value::from(reply));
        let citations = Vec::from_iter(texts(&json).into_iter().flat_map(Citation::all_in));
        if !(least..=MAX_CITATIONS).contains(&citations.len()) {
            return Ok(vec![format!("it has {} citations, not {least} to {MAX_CITATIONS}", citations.len())]);
        }
        let mut by_file: BTreeMap<&str, Vec<&Citation>> = BTreeMap::new();
        citations.iter().for_each(|citation| by_file.entry(citation.path).or_default().push(citation));
        let (tree, mut wrong) = (self.shared.checkouts.tree(self.worktree())?, Vec::new());
        for (path, citations) in by_file {
            let file = tree.file(path)?;
            for citation in citations {
                let missing = || Err("names no file of this commit".to_owned());
                if let Err(why) = file.as_deref().map_or_else(missing, |file| citation.check(file)) {
                    wrong.push(printable_line(&format!("the citation {path}:{} {why}", citation.first_line)));
                }
            }
        }
        Ok(wrong)
    }

    /// Work that was turned down is not shown to another reviewer until it has changed.
    pub(super) fn require_new_work(&mut self) -> Result<(), AttemptFailure> {
        let Some((findings, _)) = self.under_review()? else { return Ok(()) };
        let worktree = self.worktree();
        let is_same = self.shared.checkouts.follows_another(worktree)
            && findings.commit == self.shared.checkouts.commit(worktree)?;
        if is_same && findings.blockers().next().is_some() {
            return self.rule(&findings, "this commit was turned down before, and nothing has changed");
        }
        Ok(())
    }

    /// Judges a review by its findings, which take the reply's place.
    pub(super) fn judge_review(&mut self) -> Result<(), AttemptFailure> {
        let Some((mut findings, criteria)) = self.under_review()? else { return Ok(()) };
        let review = findings.read(self.so_far.reply.as_deref().unwrap_or_default(), &criteria);
        let review = review.map_err(|errors| AttemptFailure::new(Fault::OutputError, errors.join("; ")))?;
        findings.take_in(review, self.shared.checkouts.commit(self.worktree())?);
        self.rule(&findings, "the review did not pass")
    }

    fn rule(&mut self, findings: &Findings, why: &str) -> Result<(), AttemptFailure> {
        let blockers =
            Vec::from_iter(findings.blockers().take(MAX_OBJECTIONS).map(|line| printable_line(&line)));
        self.so_far.reply = Some(format!("{:#}", serde_json::json!(findings)));
        let failure = AttemptFailure::new(Fault::ResultMismatch, format!("{why}: {}", blockers.join("; ")));
        if blockers.is_empty() { Ok(()) } else { Err(failure) }
    }

    /// The findings so far, and the criteria.
    fn under_review(&self) -> Result<Option<(Findings, Vec<String>)>, AttemptFailure> {
        let Some(criteria) = &self.node.review else { return Ok(None) };
        let criteria =
            criteria.items(&self.job.values).map_err(EngineError::from)?.iter().map(as_text).collect();
        let findings = self.live.findings(self.job.node)?.as_deref().map(Findings::stored).transpose()?;
        Ok(Some((findings.unwrap_or_default(), criteria)))
    }

    fn worktree(&self) -> &'a str {
        self.node.worktree.as_deref().unwrap_or_default()
    }

    pub(super) fn fingerprints(&self) -> Result<Vec<blake3::Hash>, AttemptFailure> {
        let take = |folder: &PathBuf| {
            fingerprint(self.job.workspace.root(), folder).map_err(|error| {
                let detail = format!("the folder {} cannot be fingerprinted: {error}", folder.display());
                AttemptFailure::new(Fault::VerifyError, detail)
            })
        };
        self.node.check.unchanged.iter().map(take).collect()
    }

    /// A pass and a failure are void alike.
    pub(super) fn require_unchanged(&self, before: &[blake3::Hash]) -> Result<(), AttemptFailure> {
        let now = self.fingerprints()?;
        for (index, folder) in self.node.check.unchanged.iter().enumerate() {
            if before.get(index) != now.get(index) {
                let detail = format!("{} changed while it ran, so its result is void", folder.display());
                return Err(AttemptFailure::new(Fault::VerifyError, detail));
            }
        }
        Ok(())
    }
}

fn texts(json: &Value) -> Vec<&str> {
    match json {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(fields) => fields.values().flat_map(texts).collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) => Vec::new(),
    }
}
