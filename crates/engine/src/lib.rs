//! Carries out the scheduler's effects. It never decides what runs next, and it prints nothing.

#![forbid(unsafe_code)]

mod attempt;
mod attendance;
mod clean;
mod clis;
mod control;
mod discard;
mod error;
mod evidence;
mod exec;
mod findings;
mod fingerprint;
mod forecast;
mod graph_file;
mod graph_run;
mod interactive;
mod live_run;
mod merge_check;
mod old_runs;
mod prepare;
mod resume;
mod save;
mod steer;
mod trust;
mod undo;
mod undo_caches;

pub use attendance::{Attendance, Attended, UNSTATED_GOAL, attend, attend_new};
pub use clean::{Cleaned, ProjectSpace, Prune, Space, clean};
pub use clis::{find_one, require_known, require_known_runtimes};
pub use control::{Decision, DecisionError, no_gates, serve};
pub use discard::Discard;
pub use error::EngineError;
pub use evidence::{Evidence, FailureCounts};
pub use exec::exec;
pub use forecast::forecast;
pub use graph_file::{GraphFile, read_input_file};
pub use graph_run::{GraphRun, run_graph};
pub use interactive::interactive;
pub use merge_check::{CheckFailure, MergeCheck, checks_of};
pub use old_runs::{Needed, OldRuns};
pub use prepare::Prepared;
pub use resume::{Amendments, Merge, Message, Resumption, Revision, RevisionError, WhichGraph};
pub use save::{PointName, save};
pub use steer::{Delivery, answer, cancel, comment};
pub use undo::apply_undo;
pub use undo_caches::{CachesToEmpty, all_caches, caches_to_empty, empty_caches};
