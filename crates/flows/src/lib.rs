//! `auto`, `plan`, `build` and `chat`, on the one engine. It prints nothing.

#![forbid(unsafe_code)]

mod auto;
mod chat;
mod error;
mod workflow;

pub use auto::{
    Assessment, AutoError, Brief, Goal, Helpers, SavedPlan, VerifyCommand, build_evidence, require_baseline,
};
pub use chat::{Chat, Sitting};
pub use error::FlowError;
pub use workflow::{
    Batches, CATCH_UP, Checks, Team, Workflow, goal_of_plan, is_build, pinned_commit, plan_node,
};
