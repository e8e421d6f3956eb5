//! `hobble allow`: lists, gives and takes back standing grants.

use std::path::Path;

use crate::error::{Result, bail};
use hobble_broker::{openable_folder, untrusted_notice};
use hobble_policy::{Extent, Grant, Hinted, Remembered, printable_line};

use super::Context;
use crate::output::{self, note};
use crate::table::table;

#[derive(clap::Args)]
#[command(after_help = "\
What can be allowed ahead:
  host NAME          commands may reach it: example.com, *.example.com
  read DIR           commands may read it; credentials in it stay hidden
  mcp SERVER/TOOL    one MCP tool
  write DIR          a second workspace, with the same protections     (one project only)
  install            installing what the project declares             (one project only)
  push               pushing any but the default branch, without force (one project only)
  env-file FILE      commands may read this development env file       (one project only)
  variable NAME      commands get this variable                        (one project only)
  publish PORT       your browser reaches this port of the sandbox     (one project only)
  connect PORT       commands reach this port of your machine          (one project only)")]
pub(crate) struct Args {
    /// What to allow, such as `host example.com` [default: list what is allowed]
    grant: Vec<String>,
    /// In every project, and not only this one
    #[arg(long, requires = "grant")]
    everywhere: bool,
    /// Take it back
    #[arg(long, requires = "grant")]
    remove: bool,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let words: Vec<&str> = args.grant.iter().map(String::as_str).collect();
    match words.as_slice() {
        [] | ["list"] => {}
        ["remove", grant @ ..] => remove(&grant_from(grant, context)?, context)?,
        grant if args.remove => remove(&grant_from(grant, context)?, context)?,
        ["add", grant @ ..] | grant => add(grant_from(grant, context)?, args.everywhere, context)?,
    }
    let workspace = context.workspace().ok();
    let terms = context.machine.terms(workspace.as_ref().map(|workspace| workspace.root()))?;
    if let Some(text) = untrusted_notice(&terms.untrusted) {
        note(&text);
    }
    if args.json {
        output::json(&terms.given)
    } else if terms.given.is_empty() {
        output::result("Nothing is allowed ahead here. `hobble allow --help` says what can be.")
    } else {
        let rows = terms.given.iter().map(|given| {
            let extent = if given.extent == Extent::Everywhere { "everywhere" } else { "this project" };
            [printable_line(&given.grant.to_string()).into(), extent.into(), given.by.into()]
        });
        output::result(&table(["ALLOWED", "WHERE", "BY"], rows))
    }
}

/// A path counts from the working folder, as it does for any command.
fn grant_from(words: &[&str], context: &Context) -> Result<Grant> {
    let text = match words {
        ["read", folder] if !folder.starts_with('~') => {
            let path = context.directory.join(folder);
            format!("read {}", path.canonicalize().unwrap_or(path).display())
        }
        ["env-file", file] => {
            let path = context.directory.join(file);
            format!("env-file {}", path.strip_prefix(context.workspace()?.root()).unwrap_or(&path).display())
        }
        words => words.join(" "),
    };
    Ok(text.parse()?)
}

fn add(grant: Grant, everywhere: bool, context: &Context) -> Result<()> {
    let places = &context.machine.places;
    if let Grant::Read(folder) = &grant {
        openable_folder(context.machine.host(), Path::new("/nonexistent"), &places.with_home(folder))?;
    }
    let grant = if everywhere { grant } else { context.resolved(grant)? };
    let workspace = if everywhere { None } else { Some(context.workspace()?) };
    let root = workspace.as_ref().map(|workspace| workspace.root());
    Ok(Remembered::change(places, |remembered| remembered.allow(grant, root))??)
}

fn remove(grant: &Grant, context: &Context) -> Result<()> {
    let (places, project) = (&context.machine.places, context.project());
    let grant = &match grant {
        Grant::Write(dir) => {
            // A link may have taken the place of the folder that was granted.
            let dir = context.directory.join(places.with_home(dir));
            let granted = context.machine.terms(Some(&project))?.added_folders().any(|folder| folder == dir);
            Grant::Write(if granted { dir } else { hobble_policy::resolved(&dir) })
        }
        other => other.clone(),
    };
    if !Remembered::change(places, |remembered| remembered.take_back(grant, Some(&project)))? {
        let hint = "`hobble allow` lists each grant and the file that gives it";
        bail!(Hinted::new(format!("`{grant}` was not given with `hobble allow`"), hint));
    }
    Ok(())
}
