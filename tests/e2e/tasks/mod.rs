//! Tasks, from handing them over to the morning after.

mod attach;
mod backlog;
mod beside;
mod closed;
pub(crate) mod github;
mod handing_over;
mod integrate;
mod leave;
mod morning;
mod pr;
mod queue;
mod revise;
mod states;

use serde_json::Value;

use crate::kit::World;

/// Makes the project's test pass.
const FIX: &str = "echo 'echo $(($1 + $2))' > add.sh";

/// The open tasks, in the order of `status`.
fn open_tasks(world: &World) -> Vec<Value> {
    world.hobble(&["status", "--json"]).succeeds().json().as_array().unwrap().clone()
}

/// Each open task as `NAME STATE`, by name.
fn states(world: &World) -> Vec<String> {
    let line =
        |task: &Value| format!("{} {}", task["task"].as_str().unwrap(), task["state"].as_str().unwrap());
    let mut lines = Vec::from_iter(open_tasks(world).iter().map(line));
    lines.sort();
    lines
}
