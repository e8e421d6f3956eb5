//! Judge, ask and save: what every action goes through before it may run.

use std::path::Path;

use hobble_guard::{Access, Action, Policy, ToolLimit, Verdict, decide};
use hobble_journal::{Answer, CallId, Event, Moment, Origin};
use hobble_policy::{Masked, Outcome};

use crate::facts::Files;
use crate::{BrokerError, Question, Session};

/// A verdict that is on record.
pub(crate) struct Judged {
    pub(crate) call: CallId,
    pub(crate) verdict: Verdict,
    action: Masked,
}

/// A call that the guard, and if need be the user, has let through. Only [`Session::admit`] makes one.
pub(crate) struct Admitted(Judged);

impl Admitted {
    pub(crate) fn call(&self) -> CallId {
        self.0.call
    }
}

/// A call that may run now. Only [`Session::begin`] makes one.
pub(crate) struct Begun(Judged);

impl Begun {
    pub(crate) fn call(&self) -> CallId {
        self.0.call
    }

    pub(crate) fn verdict(&self) -> &Verdict {
        &self.0.verdict
    }
}

impl Session<'_> {
    pub(crate) fn with_files<T>(&self, policy: &Policy, look: impl FnOnce(&Files) -> T) -> T {
        look(&Files {
            policy,
            tmp: Some(&self.scratch.tmp()),
            hidden: &self.hidden,
            not_held: &self.site.not_held(),
        })
    }

    /// Step 1.
    pub(crate) fn judge(&self, origin: Origin, action: &Action, cwd: &Path) -> Result<Judged, BrokerError> {
        // `allowed_tools` limits the model, and not the hooks that a company's policy gives its CLI.
        let unlimited = (origin == Origin::Runtime)
            .then(|| Policy { tools: ToolLimit::default(), ..self.policy.clone() });
        let policy = unlimited.as_ref().unwrap_or(&self.policy);
        let verdict = self.with_files(policy, |files| decide(policy, action, files));
        let (tool, text) = match *action {
            Action::Shell { text, .. } => ("Bash", text.into()),
            Action::Read { tool, path } | Action::Write { tool, path, .. } => {
                let inside = path.strip_prefix(self.workspace()).unwrap_or(path);
                (tool, if inside == "" { ".".into() } else { inside.to_string_lossy() })
            }
            Action::Inert { tool } | Action::Unknown { tool } => (tool, "".into()),
        };
        let masker = self.masker();
        let judged = Judged { call: self.broker.next_call(), verdict, action: masker.mask(&text) };
        self.broker.record(Event::CallJudged {
            call: judged.call,
            node: self.scope.node.clone(),
            origin,
            tool: masker.mask(tool),
            action: judged.action.clone(),
            directory: masker.mask(&cwd.to_string_lossy()),
            outcome: judged.verdict.outcome(),
            rule: judged.verdict.rule().to_owned(),
            reason: masker.mask(&judged.verdict.explanation().to_string()),
        })?;
        Ok(judged)
    }

    /// Step 2.
    pub(crate) fn admit(&self, judged: Judged) -> Result<Admitted, BrokerError> {
        let why = match judged.verdict.outcome() {
            Outcome::Allow | Outcome::Snapshot => return Ok(Admitted(judged)),
            Outcome::Deny => "Refused by hobble",
            Outcome::Confirm => match self.ask(&judged)? {
                Answer::Yes => return Ok(Admitted(judged)),
                Answer::No => "The user said no",
                Answer::NobodyToAsk => {
                    "Refused, as it needs the user's yes and there is no terminal to ask on"
                }
            },
        };
        Err(self.refuse(judged.call, &format!("{why}. {}", judged.verdict.explanation().refusal())))
    }

    fn ask(&self, Judged { call, verdict, action }: &Judged) -> Result<Answer, BrokerError> {
        let (explanation, masker) = (verdict.explanation(), self.masker());
        let [what, target, undo] =
            [&explanation.what, &explanation.target, &explanation.undo].map(|t| masker.mask(t));
        let question = Question { node: self.scope.node.as_deref(), what, target, undo, action };
        let answer = self.stop.with_clock_paused(|| self.broker.user.ask(&question, self.stop));
        let granted = verdict.access().iter().filter(|_| answer == Answer::Yes);
        let granted = granted
            .map(|(Access::Secret(path) | Access::Trigger(path))| masker.mask(&path.to_string_lossy()));
        self.broker.record(Event::CallAnswered { call: *call, answer, granted: granted.collect() })?;
        Ok(answer)
    }

    /// Step 3. The call is on record as started before it starts.
    pub(crate) fn begin(&self, Admitted(judged): Admitted) -> Result<Begun, BrokerError> {
        if let Some(reason) = self.stop.reason() {
            return Err(BrokerError::Stopped(reason));
        }
        let Judged { call, verdict, .. } = &judged;
        if !self.scope.read_only && (verdict.may_write() || verdict.outcome() >= Outcome::Snapshot) {
            let store = &self.site.store;
            let saved = verdict.path().map_or_else(|| store.save(), |path| store.save_file(path));
            let saved = saved
                .map_err(|error| self.refuse(*call, &format!("No restore point could be saved: {error}")))?;
            self.broker.record_point(self.site, saved, Moment::BeforeCall { call: *call })?;
        }
        self.broker.record(Event::CallStarted { call: *call })?;
        Ok(Begun(judged))
    }

    pub(crate) fn refuse(&self, call: CallId, reason: &str) -> BrokerError {
        let reason = self.masker().mask(reason);
        let recorded = self.broker.record(Event::CallRefused { call, reason: reason.clone() });
        recorded.err().unwrap_or(BrokerError::Refused(reason))
    }
}
