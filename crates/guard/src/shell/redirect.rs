//! Redirections: the files that they open, and the text that flows through them.

use std::rc::Rc;

use super::Walker;
use super::budget::Bounded;
use super::state::{Ends, State};
use super::tree::{Redirect, Word};
use super::value::{Origin, Value};
use crate::effect::{Call, Deed, Touch};

impl Walker<'_> {
    /// Follows `run` under the redirections. After `exec`, they `last`.
    pub(super) fn redirected(
        &mut self,
        redirects: &[Redirect],
        call: Option<Rc<Call>>,
        last: bool,
        mut state: State,
        run: impl FnOnce(&mut Self, State) -> Bounded<Ends>,
    ) -> Bounded<Ends> {
        if redirects.is_empty() {
            return run(self, state);
        }
        let (input, printed) = (state.input.clone(), state.printed.clone());
        let mut outputs = Vec::new();
        let (mut is_diverted, mut may_fail) = (false, false);
        for redirect in redirects {
            match redirect {
                Redirect::Text { descriptor, text } => {
                    let text = self.joined(text, &mut state)?;
                    self.feed(*descriptor, text, &mut state);
                }
                Redirect::Read { descriptor, path } => {
                    may_fail = true;
                    for path in self.open(Touch::Read, path, call.as_ref(), &mut state)? {
                        let text = match host(&path) {
                            Some(_) => Value::unknown(Origin::Download),
                            None => self.content(&path, &state),
                        };
                        self.feed(*descriptor, text, &mut state);
                    }
                }
                Redirect::Write { is_output, appends, path } => {
                    let paths = self.open(Touch::Write, path, call.as_ref(), &mut state)?;
                    may_fail |= paths.iter().any(|path| &*path.text != "/dev/null");
                    outputs.extend(paths.into_iter().filter(|_| *is_output).map(|path| (path, *appends)));
                    is_diverted |= is_output;
                }
                Redirect::Divert => is_diverted = true,
            }
        }
        if is_diverted {
            state.printed = Some(Value::default());
        }
        let start = state.clone();
        let mut ends = run(self, state)?;
        let written = ends.each().filter_map(|end| end.printed.clone()).reduce(|a, b| a.or(&b));
        let written = written.unwrap_or(Value::unknown(Origin::Local));
        for (path, appends) in outputs {
            let content =
                if appends { self.content(&path, &start).followed_by(&written) } else { written.clone() };
            self.budget.spend(content.text.len() / 16)?;
            if content.text.trim().is_empty() {
                self.emptied(&path, call.as_ref(), &start)?;
            }
            self.note_content(&path, content, &start);
        }
        if may_fail {
            // A file that cannot be opened stops the command, even a `cd` or an `exit`.
            ends = ends.or(Ends { passed: None, failed: Some(start) });
        }
        for end in ends.each() {
            end.input = if last { end.input.followed_by(&input) } else { input.clone() };
            if is_diverted {
                // `>/dev/stdout` and `>&1` change nothing, so it may have been printed all the same.
                end.printed = printed.as_ref().map(|before| before.or(&before.followed_by(&written)));
            }
        }
        Ok(ends)
    }

    fn feed(&mut self, descriptor: Option<i32>, text: Value, state: &mut State) {
        match descriptor {
            Some(0) => state.input = text,
            Some(number) => self.note_content(&Value::new(&format!("/dev/fd/{number}")), text, state),
            None => {}
        }
    }

    fn open(
        &mut self,
        touch: Touch,
        path: &Word,
        call: Option<&Rc<Call>>,
        state: &mut State,
    ) -> Bounded<Vec<Value>> {
        let paths = self.fields(std::slice::from_ref(path), state)?;
        let first = self.effects.len();
        for path in &paths {
            self.doubt(path);
            match host(path) {
                // A server on the sandbox's own loopback is the project's code.
                Some("localhost" | "127.0.0.1" | "::1") => self.deed(Deed::Unseen, &path.text),
                Some(_) => self.deed(Deed::Send, &path.text),
                None => self.touch(touch, path, state)?,
            }
        }
        self.credit_to_redirection(first, call);
        Ok(paths)
    }

    /// `> file` puts nothing in the place of what was there.
    fn emptied(&mut self, path: &Value, call: Option<&Rc<Call>>, state: &State) -> Bounded<()> {
        if self.is_in_workspace(path, state) {
            let first = self.effects.len();
            self.touch(Touch::Discard, path, state)?;
            self.credit_to_redirection(first, call);
        }
        Ok(())
    }

    fn credit_to_redirection(&mut self, first_effect: usize, call: Option<&Rc<Call>>) {
        for traced in self.effects.iter_mut().skip(first_effect) {
            traced.by_redirection = true;
            traced.call = call.cloned().or(traced.call.take());
        }
    }
}

/// The host in a path that bash opens as a connection.
fn host(path: &Value) -> Option<&str> {
    path.text.strip_prefix("/dev/tcp/").or(path.text.strip_prefix("/dev/udp/"))?.split('/').next()
}
