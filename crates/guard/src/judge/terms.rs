//! What the user's level, rules and standing grants make of the findings. Only a finding that names a
//! grant is ever lifted, and never one that denies.

use hobble_policy::{CommandPattern, Grant, Level, Outcome};

use super::Judge;
use crate::effect::{Effect, Touch, Traced};
use crate::verdict::Access;
use crate::wildcard::matches_stars;
use crate::{rules, shell};

impl Judge<'_> {
    pub(super) fn apply_program_rules(&mut self, text: &str, effects: &[Traced]) {
        let terms = &self.policy.terms;
        let (mut programs, mut allowed) = (0, 0);
        for traced in effects {
            let (Effect::Start { name }, Some(call)) = (&traced.effect, &traced.call) else { continue };
            // `/usr/bin/git -C x push` is `git push` to a rule that tightens, and not to one that loosens.
            let folder = call.line.split(' ').next().and_then(|program| program.rfind('/'));
            let bare = call.line.get(folder.map_or(0, |slash| slash + 1)..).unwrap_or_default();
            for (patterns, rule) in
                [(&terms.rules.deny, &rules::USER_DENY), (&terms.rules.ask, &rules::USER_ASK)]
            {
                if [&call.line, bare, name].iter().any(|line| matches(patterns, line)) {
                    self.span = Some(traced.span.clone());
                    self.find(rule, shell::shown(&call.line), None);
                }
            }
            programs += 1;
            allowed += usize::from(matches(&terms.rules.allow, &call.line));
        }
        let redirects =
            |t: &Traced| t.by_redirection && !matches!(t.effect, Effect::Path { touch: Touch::Read, .. });
        let is_allowed = programs > 0 && allowed == programs && !effects.iter().any(redirects);
        if terms.level == Level::Careful && !is_allowed {
            self.span = None;
            self.find(&rules::CAREFUL, shell::shown(text), None);
        }
    }

    pub(super) fn apply_terms(&mut self) {
        let (terms, workspace) = (&self.policy.terms, &self.policy.workspace);
        for found in &mut self.findings {
            if let Some(Access::ReadSecret(path)) = &found.access
                && let Some(file) = path.strip_prefix(workspace).ok().and_then(|file| file.to_str())
            {
                found.grant = format!("env-file {file}").parse::<Grant>().ok();
            }
            let changes_something = (found.rule.writes && found.outcome == Outcome::Confirm)
                || found.rule.id == rules::WRITE_GRANTED.id;
            let is_given = |grant: &Grant| terms.grants().any(|given| given == grant);
            if terms.level == Level::ReadOnly && changes_something {
                (found.rule, found.outcome) = (&rules::READ_ONLY, Outcome::Deny);
            } else if terms.level != Level::Careful && found.grant.as_ref().is_some_and(is_given) {
                found.outcome = if found.rule.writes { Outcome::Snapshot } else { Outcome::Allow };
            }
        }
        // Another question will be asked anyway, and says more.
        let is_careful = |id: &str| id == rules::CAREFUL.id;
        if self.findings.iter().any(|found| found.outcome == Outcome::Confirm && !is_careful(found.rule.id)) {
            self.findings.retain(|found| !is_careful(found.rule.id));
        }
        if terms.level == Level::Careful {
            self.findings.iter_mut().for_each(|found| found.grant = None);
        }
    }
}

fn matches(patterns: &[CommandPattern], line: &str) -> bool {
    let mut patterns = patterns.iter().map(CommandPattern::as_str);
    patterns.any(|pattern| matches_stars(pattern, line) || matches_stars(&format!("{pattern} *"), line))
}
