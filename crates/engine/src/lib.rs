//! Carries out the scheduler's effects, and reads runs back from their journals. It never decides what
//! runs next, and it prints nothing.

#![forbid(unsafe_code)]

mod attempt;
mod audit;
mod auto;
mod catalog;
mod changes;
mod chat;
mod clean;
mod clis;
mod control;
mod error;
mod evidence;
mod exec;
mod findings;
mod fingerprint;
mod graph_file;
mod graph_run;
mod history;
mod interactive;
mod lanes;
mod overview;
mod prepare;
mod resume;
mod review;
mod run;
mod save;
mod shown;
mod steer;
mod steps;
mod timeline;
mod trust;
mod undo;
mod watch;
mod workflow;

pub use audit::{CallFilter, Verification};
pub use auto::{
    Assessment, AutoError, Brief, Goal, Helpers, SavedPlan, VerifyCommand, build_evidence, require_baseline,
};
pub use catalog::Catalog;
pub use changes::{FileRole, RunChange, changes_of};
pub use chat::{Chat, Sitting};
pub use clean::{Cleaned, ProjectSpace, Prune, Space, clean};
pub use clis::require_known_runtimes;
pub use control::{Decision, Refusal};
pub use error::EngineError;
pub use evidence::{Evidence, Setbacks};
pub use exec::exec;
pub use graph_file::{GraphFile, read_input_file};
pub use graph_run::{GraphRun, run_graph};
pub use history::{Entry, Happening, History};
pub use interactive::interactive;
pub use lanes::{
    IntegrateError, Integrated, Integration, IntegrationReport, KeptCheckouts, LaneError, Leftovers, RunDiff,
    Standing, Standings, WorktreeDiff, integrate, remove_kept_checkouts,
};
pub use overview::{Overview, Tail};
pub use prepare::Prepared;
pub use resume::{Amendments, Resumption, WhichGraph};
pub use review::RunStep;
pub use run::{Attempt, Call, CallState, NodeRun, NodeRuns, Notice, Point, Question, Questions, Run, Status};
pub use save::{PointName, save};
pub use shown::ShownChange;
pub use steer::{Delivery, answer, cancel};
pub use steps::Author;
pub use timeline::{Part, Target, Timeline};
pub use undo::{Diff, Subject, Undo};
pub use watch::Watch;
pub use workflow::{Batches, CATCH_UP, Checks, Team, Workflow, goal_of_plan};
