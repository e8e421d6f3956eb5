//! The authenticated log of a run, which is its only state. A record is never rewritten.
//!
//! The format is described in `docs/journal.md`.

#![forbid(unsafe_code)]

mod batch;
mod chain;
mod error;
mod event;
mod graph;
mod id;
mod idle;
mod index;
mod moves;
mod question;
mod reader;
mod removal;
mod runs;
mod task;
mod writer;

pub use batch::OpenBatch;
pub use error::JournalError;
pub use event::{
    Answer, Artifact, Basis, CallId, Event, Head, Moment, NoticeKind, Origin, Purpose, Record, Size, Tokens,
    Undone, Worktree,
};
pub use graph::{Checked, Choices, Fault, GraphSource, Next, Outline, Redo};
pub use id::RunId;
pub use idle::{KeptIdle, WorkLock};
pub use index::Index;
pub use question::{Asked, Question, QuestionId, Shown};
pub use reader::Tail;
pub use runs::Runs;
pub use task::{Obstacle, Remains, Revised, Speaker, TaskChange, TaskSpec};
pub use writer::Journal;
