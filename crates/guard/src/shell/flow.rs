//! Lists, pipes, branches and loops.

use std::mem::{replace, take};

use super::Walker;
use super::budget::Bounded;
use super::state::{Ends, State, either};
use super::tree::{Command, Kind, When, Word};
use super::value::{Origin, Value};

impl Walker<'_> {
    pub(super) fn command(&mut self, command: &Command, state: State) -> Bounded<Ends> {
        self.budget
            .spend(state.weight() + state.printed.as_ref().map_or(0, |printed| printed.text.len() / 16))?;
        let outer = self.span.clone();
        if !self.is_in_nested_text {
            self.span = command.span.clone();
        }
        let is_simple = matches!(command.kind, Kind::Simple { .. });
        let before = (!self.definitions.traps.is_empty()).then(|| state.clone());
        let mut ends = if is_simple || !command.redirects.is_empty() {
            self.in_each_folder(command, state)
        } else {
            self.kind(&command.kind, state)
        }?;
        if let Some(before) = before {
            for end in ends.each().filter(|end| !end.reads_like(&before)) {
                self.run_traps(end)?;
            }
        }
        self.span = outer;
        Ok(ends)
    }

    pub(super) fn kind(&mut self, kind: &Kind, mut state: State) -> Bounded<Ends> {
        match kind {
            Kind::Simple { assignments, words } => self.simple(assignments, words, &[], state),
            Kind::Declare(declaration) => self.declare(declaration, state),
            Kind::Evaluate(words) => self.fields(words, &mut state).map(|_| Ends::either_way(state)),
            Kind::Sequence(commands) => self.sequence(commands, state),
            Kind::Chain(first, rest) => self.chain(first, rest, state),
            Kind::Pipeline(stages) => self.pipeline(stages, state),
            Kind::Not(body) => {
                self.command(body, state).map(|ends| Ends { passed: ends.failed, failed: ends.passed })
            }
            Kind::If(branches) => self.branches(branches, state),
            Kind::AnyOf(bodies) => self.any_of(bodies, state),
            Kind::For { name, words, body } => self.for_each(name, words, body, state),
            Kind::Repeat(body) => self.settle(body, state).map(Ends::either_way),
            Kind::Function { name, body } => self.define_function(name, body).map(|()| Ends::passing(state)),
        }
    }

    /// A command that cannot be reached is judged all the same, in the `fallback` state, and leads nowhere.
    fn if_reached(&mut self, command: &Command, state: Option<State>, fallback: &State) -> Bounded<Ends> {
        match state {
            Some(state) => self.command(command, state),
            None => self.command(command, fallback.clone()).map(|_| Ends::default()),
        }
    }

    fn sequence(&mut self, commands: &[Command], mut state: State) -> Bounded<Ends> {
        let Some((last, leading)) = commands.split_last() else { return Ok(Ends::passing(state)) };
        let mut is_reached = true;
        for command in leading {
            match self.command(command, state.clone())?.merged() {
                Some(next) => state = next,
                None => is_reached = false,
            }
        }
        let ends = self.command(last, state)?;
        Ok(if is_reached { ends } else { Ends::default() })
    }

    fn chain(&mut self, first: &Command, rest: &[(When, Command)], state: State) -> Bounded<Ends> {
        let mut ends = self.command(first, state.clone())?;
        for (when, command) in rest {
            let (taken, skipped) = match when {
                When::Passed => (ends.passed.take(), &ends.failed),
                When::Failed => (ends.failed.take(), &ends.passed),
            };
            let next = self.if_reached(command, taken, skipped.as_ref().unwrap_or(&state))?;
            ends = ends.or(next);
        }
        Ok(ends)
    }

    fn branches(&mut self, branches: &[(Command, Command)], state: State) -> Bounded<Ends> {
        let mut ends = Ends::default();
        let mut untaken = Some(state.clone());
        for (condition, body) in branches {
            let tested = self.if_reached(condition, untaken, &state)?;
            untaken = tested.failed;
            ends = ends.or(self.if_reached(body, tested.passed, untaken.as_ref().unwrap_or(&state))?);
        }
        Ok(ends.or(Ends { passed: untaken, failed: None }))
    }

    fn any_of(&mut self, bodies: &[Command], mut state: State) -> Bounded<Ends> {
        for body in bodies {
            if let Some(after) = self.command(body, state.clone())?.merged() {
                state = state.or(after);
            }
        }
        Ok(Ends::either_way(state))
    }

    fn pipeline(&mut self, stages: &[Command], mut state: State) -> Bounded<Ends> {
        let mut flowing = state.input.clone();
        for stage in stages {
            let mut piped = state.clone();
            piped.input = flowing;
            flowing = self.capture(stage, &piped)?;
        }
        state.print(&flowing);
        Ok(Ends::either_way(state))
    }

    /// Follows a command in a subshell, and gives what it prints.
    pub(super) fn capture(&mut self, body: &Command, state: &State) -> Bounded<Value> {
        self.capturing(state.clone(), |walker, state| walker.command(body, state))
    }

    pub(super) fn capturing(
        &mut self,
        mut state: State,
        walk: impl FnOnce(&mut Self, State) -> Bounded<Ends>,
    ) -> Bounded<Value> {
        state.printed = Some(Value::default());
        let (jumps, exits, traps) = (self.jumps.take(), self.exits.take(), take(&mut self.definitions.traps));
        let end = walk(self, state)?.merged();
        let end = either(end, either(replace(&mut self.jumps, jumps), replace(&mut self.exits, exits)));
        end.iter().try_for_each(|end| self.run_traps(end))?;
        self.definitions.traps = traps;
        Ok(end.and_then(|end| end.printed).unwrap_or(Value::unknown(Origin::Local)))
    }

    /// Follows the body of a loop or a function, and gives every state in which it may be left. A jump may
    /// leave several levels at once, so the levels further out see it too.
    pub(super) fn round(&mut self, body: &Command, state: State) -> Bounded<State> {
        let outer = self.jumps.take();
        let end = self.command(body, state.clone())?.merged();
        let end = either(end, self.jumps.clone());
        self.jumps = either(outer, self.jumps.take());
        Ok(end.unwrap_or(state))
    }

    fn for_each(&mut self, name: &str, words: &[Word], body: &Command, mut state: State) -> Bounded<Ends> {
        let mut items = self.fields(words, &mut state)?;
        // An item that stands for several may mean any number of rounds, and no items means none.
        let is_exact =
            !items.is_empty() && items.iter().all(|item| item.known().is_some() && !item.is_listing());
        if items.is_empty() {
            items.push(Value::unknown(Origin::Local));
        }
        let outer = self.jumps.take();
        for item in items {
            self.assign(name, item, false, &mut state);
            state = if is_exact { self.round(body, state)? } else { self.settle(body, state)? };
        }
        // A `break` leaves the variable at an earlier item.
        state = self.jumps.iter().cloned().fold(state, State::or);
        self.jumps = either(outer, self.jumps.take());
        Ok(Ends::either_way(state))
    }

    /// Follows a body again and again until it leads to no new state.
    fn settle(&mut self, body: &Command, mut state: State) -> Bounded<State> {
        // A file or a function made in one round is there for the next.
        let count = |walker: &Self| walker.made.len() + walker.definitions.count();
        let mut before = Some(count(self));
        loop {
            let wider = state.clone().or(self.round(body, state.clone())?);
            if before.take().is_none_or(|before| before == count(self)) && wider == state {
                return Ok(state);
            }
            state = wider;
        }
    }
}
