//! `do`, `auto`, `plan`, `build` and `chat`, on the one engine. It prints nothing.

#![forbid(unsafe_code)]

mod ahead;
mod auto;
mod chat;
mod error;
mod integrate;
mod pull_request;
mod task;
mod workflow;

pub use ahead::{Answers, Check};
pub use auto::pins::unpinned;
pub use auto::{
    Assessment, AutoEvent, Brief, Cycle, CycleLimits, GaveUp, Goal, Helpers, Pursuit, SavedPlan,
    VerifyCommand, require_baseline,
};
pub use chat::{Chat, ChatRun};
pub use error::FlowError;
pub use integrate::{CheckOutcome, IntegrateEvent, IntegrationReport, Outcome, TaskOutcome, integrate};
pub use pull_request::{
    Ending, Following, OnConcerns, Plan, Published, Publishing, PullRequestError, follow, plan_publishing,
    publish,
};
pub use task::{
    Batch, ByHand, Followed, Follower, Handover, Item, List, Tries, Trouble, is_handed_over, is_step,
    task_name,
};
pub use workflow::{
    Batches, Checks, Team, Workflow, WrittenPlan, goal_of_plan, pinned_commit, plan_node, require_writer,
};
