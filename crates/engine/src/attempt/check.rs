//! Whether the work counts as done, and what that rests on.

use std::path::Path;

use hobble_broker::{BrokerError, Capture, Session, ShellCall, StopReason, Streams, name_some};
use hobble_graph::{Mismatch, Verify, pins};
use hobble_journal::{Basis, Fault, Origin};
use hobble_policy::Explain;

use super::{Attempt, AttemptFailure, CheckOutput, Verdict};
use crate::EngineError;

impl Attempt<'_> {
    pub(super) fn check(&mut self, session: Session, cwd: &Path, exit: i32) -> Verdict {
        let node = self.node;
        self.judge_review()?;
        let reply = self.so_far.reply.as_deref().unwrap_or_default();
        node.check.judge_reply(exit == 0, reply).map_err(|mismatch| match mismatch {
            Mismatch::Exit => {
                AttemptFailure::new(Fault::NonzeroExit, format!("the command exited with {exit}"))
            }
            mismatch => AttemptFailure::new(Fault::ResultMismatch, mismatch),
        })?;
        if node.check.no_refusals
            && let Some(refusal) = session.first_refusal()
        {
            let detail = format!("`no_refusals` is set, and a call was refused: {refusal}");
            return Err(AttemptFailure::new(Fault::ResultMismatch, detail));
        }
        if let Some(schema) = &node.output {
            self.so_far.reply = Some(schema.check(reply).map_err(|errors| {
                let detail = format!("the reply does not fit `output`: {}", errors.join("; "));
                AttemptFailure { is_malformed: true, ..AttemptFailure::new(Fault::ResultMismatch, detail) }
            })?);
        }
        self.so_far.check.take_if(|_| !node.work.is_proposed());
        let reply_counts = node.review.is_some() || node.check.reads_reply() || node.output.is_some();
        let basis = match &node.check.verify {
            Some(verify) => {
                let (check, verdict) = self.verify(verify, session, cwd).map_err(unfinished)?;
                self.so_far.check = Some(check);
                verdict.map_err(|mismatch| AttemptFailure::new(Fault::VerifyFailed, mismatch))?;
                Basis::Verified
            }
            None if node.work.is_proposed() && exit == 0 => Basis::Verified,
            None if reply_counts && node.work.agent().is_some() => Basis::SelfReported,
            None => Basis::ExitOnly,
        };
        match node.budget_usd.zip(self.so_far.cost_usd) {
            Some((budget, cost)) if cost > budget => Err(AttemptFailure::new(
                Fault::BudgetExceeded,
                format!("it cost ${cost:.4}, over its `budget_usd` of {budget}"),
            )),
            _ => Ok(basis),
        }
    }

    /// What the verify command printed, and its verdict.
    fn verify(
        &self,
        verify: &Verify,
        session: Session,
        cwd: &Path,
    ) -> Result<(CheckOutput, Result<(), Mismatch>), EngineError> {
        let cwd = match &verify.cwd {
            Some(template) => session.inside(&self.folder(Some(template))?),
            None => cwd.to_owned(),
        };
        let (command, stop) = (verify.command.render(&self.job.values)?, self.stop);
        let run = |session: Session| {
            let (call, mut output) =
                (ShellCall::new(Origin::Check, &command, &cwd), Capture::new(Vec::new()));
            let finished = stop.within(verify.timeout, || session.run(call, Streams::merged(&mut output)))?;
            Ok::<_, BrokerError>((finished, output.text()))
        };
        let ((finished, mut output), set_aside) = match &self.node.worktree {
            Some(worktree) if self.shared.checkouts.has_branch(worktree) => {
                // The check gets a `/tmp` of its own too, since no merge brings that along.
                drop(session);
                let check = || run(Session::open(self.live.broker, self.scope().for_check(), stop)?);
                let (checked, set_aside) = self.shared.checkouts.check(worktree, check)?;
                (checked?, set_aside)
            }
            _ => (run(session.into_check()?)?, Default::default()),
        };
        let verdict = verify.judge(finished.exit, &output);
        if !set_aside.is_empty() && verdict.is_err() {
            let text = format!(
                "the check ran without these changes, since no commit holds them: {}. An ignored file that is part \
                 of the work needs `git add --force`.",
                name_some(&set_aside, "".as_ref())
            );
            // The user reads the notice, and an agent that tries again the output.
            self.live.broker.notice(Some(&self.job.name), &text)?;
            output += &format!("\nhobble: {text}");
        }
        let hint = verify.command.hint_after(&self.job.values, finished.exit, &output);
        Ok((CheckOutput::new(pins::shown(&command).to_owned(), &finished, output, hint), verdict))
    }
}

fn unfinished(error: EngineError) -> AttemptFailure {
    match error {
        EngineError::Broker(error @ BrokerError::Stopped(StopReason::Cancelled)) => error.into(),
        EngineError::Checkout(error) => error.into(),
        error => AttemptFailure::new(
            Fault::VerifyError,
            format!("the verify command did not finish: {}", error.explain()),
        ),
    }
}
