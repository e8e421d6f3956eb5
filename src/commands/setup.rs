//! `hobble setup`: shows or changes what was answered ahead for this project.

use hobble_flows::Check;
use hobble_policy::printable_line;
use serde_json::json;

use super::Context;
use crate::error::Result;
use crate::output::{self, dim, some};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The command that builds and tests the project from this folder, or `none`
    #[arg(long, value_name = "COMMAND")]
    verify_cmd: Option<String>,
    /// Ask again next time: for the check, and for all that is not allowed
    #[arg(long)]
    forget: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let answers = context.answers()?;
    if args.forget {
        answers.forget()?;
    }
    if let Some(command) = &args.verify_cmd {
        answers.remember_check(&Check::parse(command))?;
    }
    let (level, grants) = (context.level(None)?, answers.grants()?);
    let [allowed, declined] = [true, false].map(|wanted| {
        let those = grants.iter().filter(|(_, is_given)| *is_given == wanted);
        Vec::from_iter(those.map(|(grant, _)| grant.to_string()))
    });
    let check = match answers.check()? {
        Check::Command(command) => Some(command),
        Check::Declined => Some("none".to_owned()),
        Check::Unknown => None,
    };
    if args.json {
        return output::json(
            &json!({"level": level, "verify_cmd": check, "allowed": allowed, "declined": declined}),
        );
    }
    let [allowed, declined] = [allowed, declined].map(|grants| some(usize::MAX, &grants));
    let check = check.unwrap_or_else(|| "not asked yet".to_owned());
    for (label, text) in
        [("Level", level.to_string()), ("Check", check), ("Allowed", allowed), ("Declined", declined)]
    {
        if !text.is_empty() {
            output::result(&format!("{label:<9} {}", printable_line(&text)))?;
        }
    }
    dim(
        "To change: `hobble level`, `hobble setup --verify-cmd COMMAND`, `hobble allow`, `hobble setup --forget`.",
    );
    Ok(())
}
