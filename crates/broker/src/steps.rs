//! Judge, ask and save: what every action goes through before it may run.

use std::path::Path;

use hobble_guard::{Action, Policy, ToolLimit, Verdict, decide};
use hobble_journal::{Answer, CallId, Event, Origin};
use hobble_policy::{Extent, Grant, Level, Masked, Outcome};
use hobble_sandbox::Gap;

use crate::facts::Files;
use crate::grants::Pass;
use crate::points::Watch;
use crate::{BrokerError, Question, Session, ShellCall};

/// A verdict that is on record.
pub(crate) struct Judged {
    pub(crate) call: CallId,
    pub(crate) verdict: Verdict,
    pub(crate) pass: Pass,
    action: Masked,
    watch: Watch,
    origin: Origin,
    /// It will run where the workspace is read-only.
    is_read_only: bool,
}

impl Judged {
    /// For a call that may change files which its verdict does not name.
    pub(crate) fn watching_everything(self) -> Self {
        Self { watch: Watch::Everything, ..self }
    }
}

/// A call that the guard, and if need be the user, has let through. Only [`Session::admit`] makes one.
pub(crate) struct Admitted(Judged);

impl Admitted {
    pub(crate) fn call(&self) -> CallId {
        self.0.call
    }
}

/// A call that may run now. Only [`Session::begin`] makes one.
pub(crate) struct Begun(Box<Judged>);

impl Begun {
    pub(crate) fn call(&self) -> CallId {
        self.0.call
    }

    pub(crate) fn verdict(&self) -> &Verdict {
        &self.0.verdict
    }

    pub(crate) fn pass(&self) -> &Pass {
        &self.0.pass
    }

    pub(crate) fn watch(&self) -> &Watch {
        &self.0.watch
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.0.is_read_only
    }

    pub(crate) fn action(&self) -> &Masked {
        &self.0.action
    }
}

fn is_risky(verdict: &Verdict) -> bool {
    verdict.may_write() || verdict.outcome() >= Outcome::Snapshot
}

impl Session<'_> {
    pub(crate) fn with_files<T>(&self, policy: &Policy, look: impl FnOnce(&Files) -> T) -> T {
        let tmp = if self.machine().has_gap(Gap::OwnRoot) { "/tmp".into() } else { self.scratch.tmp() };
        let placement = &self.site.placement;
        let not_held = Vec::from_iter(self.site.not_held().iter().map(|path| placement.inside(path)));
        look(&Files { policy, placement, tmp: Some(&tmp), secrets: self, not_held: &not_held })
    }

    /// Step 1.
    pub(crate) fn judge(&self, origin: Origin, action: &Action, cwd: &Path) -> Result<Judged, BrokerError> {
        self.judge_as(origin, action, cwd, None)
    }

    /// Step 1 for a command that will run where the workspace is read-only. The record has it as `shown`.
    pub(crate) fn judge_read_only(&self, call: &ShellCall, shown: &str) -> Result<Judged, BrokerError> {
        self.judge_as(
            call.origin,
            &Action::Shell { text: &call.text, cwd: &call.cwd },
            &call.cwd,
            Some(shown),
        )
    }

    fn judge_as(
        &self,
        origin: Origin,
        action: &Action,
        cwd: &Path,
        read_only_as: Option<&str>,
    ) -> Result<Judged, BrokerError> {
        let is_read_only = read_only_as.is_some();
        let mut policy = Policy { terms: self.site.latest_terms(self.machine()), ..self.policy.clone() };
        // These are for the model, and not for the CLI's own git or the hooks that a company's policy gives it.
        if origin == Origin::Runtime {
            policy.tools = ToolLimit::default();
            if policy.terms.level == Level::Careful {
                policy.terms.level = Level::Balanced;
            }
        }
        // The guard takes a write to any repository for one to the workspace's, which that sandbox rules out.
        if is_read_only {
            policy.read_only = false;
            policy.terms.level = Level::Balanced;
        }
        let verdict = self.with_files(&policy, |files| decide(&policy, action, files));
        let (tool, text) = match *action {
            Action::Shell { text, .. } => ("Bash", read_only_as.unwrap_or(text).into()),
            Action::Read { tool, path } | Action::Write { tool, path, .. } => {
                let inside = path.strip_prefix(self.workspace()).unwrap_or(path);
                (tool, if inside == "" { ".".into() } else { inside.to_string_lossy() })
            }
            Action::Patch { tool, text, .. }
            | Action::Fetch { tool, url: text }
            | Action::Search { tool, query: text }
            | Action::Mcp { tool, input: text }
            | Action::Unknown { tool, input: text, .. } => (tool, text.into()),
            Action::Subagent { tool } | Action::Inert { tool } => (tool, "".into()),
        };
        let masker = self.masker();
        let pass = Pass::new(self, &verdict);
        // A command that the guard takes for a read still runs where it could write.
        let can_write = is_risky(&verdict) || matches!(action, Action::Shell { .. } | Action::Mcp { .. });
        let watch = if can_write && !is_read_only { self.watch(verdict.path()) } else { Watch::Nothing };
        let judged = Judged {
            call: self.broker.next_call(),
            verdict,
            pass,
            action: masker.mask(&text),
            watch,
            origin,
            is_read_only,
        };
        self.broker.record(Event::CallJudged {
            call: judged.call,
            node: self.scope.node.clone(),
            origin,
            tool: masker.mask(tool),
            action: judged.action.clone(),
            directory: masker.mask(&cwd.to_string_lossy()),
            outcome: judged.verdict.outcome(),
            rule: judged.verdict.rule().to_owned(),
            is_remote_change: judged.verdict.is_remote_change(),
            is_read: !is_risky(&judged.verdict),
            reason: masker.mask(&judged.verdict.explanation().to_string()),
        })?;
        Ok(judged)
    }

    /// Step 2.
    pub(crate) fn admit(&self, judged: Judged) -> Result<Admitted, BrokerError> {
        let why = match judged.verdict.outcome() {
            Outcome::Allow | Outcome::Snapshot => {
                if !judged.verdict.given().is_empty() {
                    self.record_answer(
                        judged.call,
                        Answer::Ahead,
                        judged.verdict.given(),
                        &judged.pass.names(),
                    )?;
                }
                return Ok(Admitted(judged));
            }
            Outcome::Deny => "Refused by hobble",
            Outcome::Confirm => match self.ask(&judged)? {
                Answer::Yes | Answer::Always | Answer::Everywhere | Answer::Ahead => {
                    return Ok(Admitted(judged));
                }
                Answer::No => "The user said no",
                Answer::NobodyToAsk => {
                    "Refused, as it needs the user's yes and there is no terminal to ask on"
                }
            },
        };
        let ahead = judged.verdict.offer().iter().map(|grant| match grant.fits(Extent::Project) {
            true => format!(" The user can allow it ahead with `hobble allow {grant}`."),
            false => format!(" The user can allow it for a run with `--allow {grant}`."),
        });
        let refusal = judged.verdict.explanation().refusal();
        if judged.origin != Origin::Runtime {
            self.first_refusal.get_or_init(|| self.masker().mask(&format!("{why}. {refusal}")));
        }
        Err(self.refuse(judged.call, &format!("{why}. {refusal}{}", ahead.collect::<String>())))
    }

    fn ask(&self, Judged { call, verdict, pass, action, .. }: &Judged) -> Result<Answer, BrokerError> {
        let (explanation, masker) = (verdict.explanation(), self.masker());
        let mut gets = pass.names();
        let target = match gets.as_slice() {
            [] => explanation.target.clone(),
            gets => format!("{}. It gets {}", explanation.target, gets.join("; and ")),
        };
        gets.extend(verdict.access().iter().map(|access| access.path().display().to_string()));
        let [what, target, undo] = [&explanation.what, &target, &explanation.undo].map(|t| masker.mask(t));
        let can_stand = verdict.offer().iter().all(|grant| grant.fits(Extent::Project));
        let offer = if can_stand { verdict.offer() } else { &[] };
        let question = Question {
            node: self.scope.node.as_deref(),
            what,
            target,
            undo,
            action,
            offer,
            is_for_once: true,
        };
        let answer = self.stop.with_clock_paused(|| self.broker.ask(&question, self.stop))?;
        match answer {
            Answer::No | Answer::NobodyToAsk => self.record_answer(*call, answer, &[], &[])?,
            Answer::Yes | Answer::Ahead => self.record_answer(*call, answer, verdict.given(), &gets)?,
            Answer::Always | Answer::Everywhere => {
                self.site.remember(self.machine(), offer, answer)?;
                self.record_answer(*call, answer, &[verdict.given(), offer].concat(), &gets)?;
            }
        }
        Ok(answer)
    }

    pub(crate) fn record_answer(
        &self,
        call: CallId,
        answer: Answer,
        grants: &[Grant],
        gets: &[String],
    ) -> Result<(), BrokerError> {
        let granted = gets
            .iter()
            .cloned()
            .chain(grants.iter().map(Grant::to_string))
            .map(|text| self.masker().mask(&text));
        self.broker.record(Event::CallAnswered { call, answer, granted: granted.collect() })
    }

    /// Step 3. The call is on record as started before it starts.
    pub(crate) fn begin(&self, Admitted(judged): Admitted) -> Result<Begun, BrokerError> {
        if let Some(reason) = self.stop.reason() {
            return Err(BrokerError::Stopped(reason));
        }
        let Judged { call, verdict, watch, is_read_only, .. } = &judged;
        self.save_before(*call, watch)
            .map_err(|error| self.refuse(*call, &format!("No restore point could be saved: {error}")))?;
        self.broker.record_as(
            Event::CallStarted { call: *call },
            !is_read_only && (verdict.may_write() || verdict.outcome() > Outcome::Allow),
        )?;
        Ok(Begun(judged.into()))
    }

    pub(crate) fn refuse(&self, call: CallId, reason: &str) -> BrokerError {
        let reason = self.masker().mask(reason);
        let recorded = self.broker.record(Event::CallRefused { call, reason: reason.clone() });
        recorded.err().unwrap_or(BrokerError::Refused(reason))
    }
}
