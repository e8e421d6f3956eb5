//! Bounds on the work that one command can cause.

const MAX_COMMAND_BYTES: usize = 1 << 20;
pub(super) const MAX_NESTING: usize = 64;

/// Work is counted in bytes handled. A command gets a fixed allowance, and more for each of its own bytes.
const BASE_WORK: usize = 4 << 20;
const WORK_PER_BYTE: usize = 64;
/// What any step costs, on top of its bytes.
const STEP: usize = 32;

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
}

impl Budget {
    pub(super) fn for_command(text: &str) -> Bounded<Self> {
        if text.len() > MAX_COMMAND_BYTES {
            return Err(PastLimit::Length);
        }
        Ok(Self { work: BASE_WORK + WORK_PER_BYTE * text.len(), depth: 0 })
    }

    pub(super) fn spend(&mut self, bytes: usize) -> Bounded<()> {
        self.work = self.work.checked_sub(STEP.saturating_add(bytes)).ok_or(PastLimit::Work)?;
        Ok(())
    }

    pub(super) fn descend(&mut self, levels: usize) -> Bounded<()> {
        self.depth += levels;
        if self.depth > MAX_NESTING { Err(PastLimit::Nesting) } else { Ok(()) }
    }

    pub(super) fn ascend(&mut self, levels: usize) {
        self.depth -= levels;
    }
}
