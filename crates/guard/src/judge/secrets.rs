//! A secret that is spelled out in an action, or read in order to be sent.

use std::ops::Range;

use super::Judge;
use crate::effect::{Deed, Effect, Traced};
use crate::programs::urls::is_loopback;
use crate::rules;

impl Judge<'_> {
    pub(super) fn secrets_in_command(&mut self, text: &str, effects: &[Traced]) {
        let outgoing: Vec<&Traced> = effects.iter().filter(|traced| leaves_the_machine(traced)).collect();
        let overlaps =
            |span: &Range<usize>| outgoing.iter().any(|t| t.span.start < span.end && span.start < t.span.end);
        let uploaded =
            self.found(&rules::READ_SECRET).find(|found| found.span.as_ref().is_some_and(overlaps));
        if let Some((target, span)) = uploaded.map(|found| (found.target.clone(), found.span.clone())) {
            self.span = span;
            self.find(&rules::SEND_SECRET, target, None);
        }
        match outgoing.first() {
            Some(traced) => {
                self.span = Some(traced.span.clone());
                self.sends("the command", text);
            }
            None => self.writes_text(text),
        }
    }

    pub(super) fn sends(&mut self, carrier: &str, text: &str) {
        if self.facts.holds_secret(text) {
            self.find(&rules::SEND_SECRET, format!("a secret in {carrier}"), None);
        }
    }

    /// Applies if the action writes a file of the project that is not itself a secret one.
    pub(super) fn writes_text(&mut self, text: &str) {
        let is_secret_file = |file: &str| self.found(&rules::CHANGE_SECRET).any(|found| found.target == file);
        let source = self.found(&rules::WRITE).find(|found| !is_secret_file(&found.target));
        if let Some((target, span)) = source.map(|found| (found.target.clone(), found.span.clone()))
            && self.facts.holds_secret(text)
        {
            self.span = span;
            self.find(&rules::SECRET_IN_SOURCE, target, None);
        }
    }
}

fn leaves_the_machine(traced: &Traced) -> bool {
    let stays_on_loopback = |line: &str| {
        line.split(' ').any(is_loopback)
            && line.split(' ').filter(|word| word.contains("://")).all(is_loopback)
    };
    match traced.effect {
        Effect::Deed { deed: Deed::Fetch, .. } => {
            !traced.call.as_ref().is_some_and(|call| stays_on_loopback(&call.line))
        }
        Effect::Deed { deed, .. } => {
            matches!(deed, Deed::Send | Deed::PushBranch | Deed::ForcePush | Deed::OpenPullRequest)
        }
        Effect::Start { .. } | Effect::Path { .. } | Effect::Unresolved { .. } | Effect::Port(_) => false,
    }
}
