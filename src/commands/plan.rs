//! `hobble plan`: runs the built-in graph that writes a plan, or prints one that was written.

use std::path::Path;
use std::process::ExitCode;

use crate::error::{Result, ensure};
use hobble_flows::{WrittenPlan, pinned_commit};
use hobble_policy::{Grant, Hinted, HostRule, printable};
use serde_json::json;

use super::Context;
use super::workflow::{WorkflowArgs, read_text};
use crate::output::{self, note};

#[derive(clap::Args)]
#[command(
    after_help = "It changes no file. It exits with 2 when it has questions, or a plan for you to approve."
)]
pub(crate) struct Args {
    /// What you want, in words, or a file that says it
    #[arg(required_unless_present_any = ["show", "print_graph"])]
    request: Option<String>,
    /// Let the investigations reach this host (repeatable)
    #[arg(long, value_name = "HOST")]
    web: Vec<HostRule>,
    /// Print the plan that a run made
    #[arg(long, value_name = "RUN", num_args = 0..=1, default_missing_value = "last", conflicts_with = "request")]
    show: Option<String>,
    #[command(flatten)]
    pub(super) workflow: WorkflowArgs,
}

pub(super) fn run(Args { request, web, show, workflow }: Args) -> Result<ExitCode> {
    let mut context = Context::on(&workflow.invocation.terms)?;
    if let Some(name) = show {
        return print(&context, &name, workflow.invocation.json);
    }
    let mut request = request.unwrap_or_default();
    if Path::new(&request).is_file() {
        request = read_text(request.as_ref())?;
    }
    let hint = "say what you want, as in `hobble plan 'Accept CRLF in the parser'`";
    ensure!(workflow.print_graph || !request.trim().is_empty(), Hinted::new("the request is empty", hint));
    for host in &web {
        context.machine.options.allow.push(format!("host {host}").parse::<Grant>()?);
    }
    workflow.run(&context, ("request", request), None, |workflow| workflow.plan(&web))
}

fn print(context: &Context, name: &str, as_json: bool) -> Result<ExitCode> {
    let plan = context.with_catalog(|catalog| Ok(WrittenPlan::find(catalog, &context.project(), name)?))?;
    let is_approved = plan.is_approved();
    if as_json {
        let (run, commit) = (&plan.run.id, pinned_commit(&plan.run));
        output::json(&json!({"run": run, "commit": commit, "approved": is_approved, "plan": plan.text}))?;
    } else {
        output::result(printable(&plan.text).trim_end())?;
    }
    if !is_approved {
        note("this plan has not been approved");
    }
    Ok(ExitCode::SUCCESS)
}
