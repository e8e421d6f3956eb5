//! Bounds on the work that one command can cause.

use std::thread;

const MAX_COMMAND_BYTES: usize = 1 << 20;
pub(super) const MAX_NESTING: usize = 64;

/// Work is counted in bytes handled. A command gets a fixed allowance, and more for each of its own bytes.
const BASE_WORK: usize = 4 << 20;
const WORK_PER_BYTE: usize = 64;
/// What any step costs, on top of its bytes.
const STEP: usize = 32;

/// Levels differ in the stack that they take, so that is bounded too, to fit a thread of 2 MiB.
const MAX_STACK: usize = 1536 << 10;
/// The parser counts on 1.5 MiB of its own. Past this much, it gets another thread.
const STACK_BEFORE_PARSING: usize = 256 << 10;
const PARSER_STACK: usize = 2 << 20;
const STACK_PER_LEVEL: usize = 32 << 10;
const MAX_UNCHECKED_LEVELS: usize = 1000;
const THREAD_COST: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(super) enum PastLimit {
    Length,
    Nesting,
    Work,
}

pub(super) type Bounded<T> = Result<T, PastLimit>;

impl PastLimit {
    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Length => "it is longer than 1 MiB",
            Self::Nesting => "it is nested more than 64 deep",
            Self::Work => "its loops or expansions take too many steps",
        }
    }
}

pub(super) struct Budget {
    work: usize,
    depth: usize,
    stack_start: usize,
}

impl Budget {
    pub(super) fn for_command(text: &str) -> Bounded<Self> {
        if text.len() > MAX_COMMAND_BYTES {
            return Err(PastLimit::Length);
        }
        Ok(Self { work: BASE_WORK + WORK_PER_BYTE * text.len(), depth: 0, stack_start: stack_position() })
    }

    pub(super) fn spend(&mut self, bytes: usize) -> Bounded<()> {
        self.work = self.work.checked_sub(STEP.saturating_add(bytes)).ok_or(PastLimit::Work)?;
        if self.stack_used() > MAX_STACK { Err(PastLimit::Nesting) } else { Ok(()) }
    }

    fn stack_used(&self) -> usize {
        self.stack_start.abs_diff(stack_position())
    }

    /// Runs the parser, which may go `unchecked` levels deeper than it allows for.
    pub(super) fn with_stack_for<T: Send>(
        &mut self,
        unchecked: usize,
        parse: impl FnOnce() -> T + Send,
    ) -> Bounded<T> {
        if unchecked > MAX_UNCHECKED_LEVELS {
            return Err(PastLimit::Nesting);
        }
        if self.stack_used() + unchecked * STACK_PER_LEVEL < STACK_BEFORE_PARSING {
            return Ok(parse());
        }
        self.spend(THREAD_COST)?;
        let builder = thread::Builder::new().stack_size(PARSER_STACK + unchecked * STACK_PER_LEVEL);
        thread::scope(|scope| builder.spawn_scoped(scope, parse).ok()?.join().ok()).ok_or(PastLimit::Nesting)
    }

    pub(super) fn descend(&mut self, levels: usize) -> Bounded<()> {
        self.depth += levels;
        if self.depth > MAX_NESTING { Err(PastLimit::Nesting) } else { Ok(()) }
    }

    pub(super) fn ascend(&mut self, levels: usize) {
        self.depth -= levels;
    }
}

fn stack_position() -> usize {
    let marker = 0_u8;
    std::ptr::from_ref(&marker).addr()
}
