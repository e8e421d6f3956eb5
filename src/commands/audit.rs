//! `hobble audit`: lists the recorded calls, and verifies the record.

use std::process::ExitCode;

use crate::error::Result;
use hobble_history::{Call, CallState, Run, Verification};
use hobble_journal::{Answer, Origin};
use hobble_policy::{Explain, Hinted, Masked, Outcome, printable};
use jiff::{Span, Timestamp, civil, tz::TimeZone};
use serde_json::{Value, json};

use super::{Context, exit};
use crate::output::{self, Colour, counted, excerpt, local_time};
use crate::table::{Cell, table};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A task, a run's id, the start of one, or `last` [default: all of this project's]
    run: Option<String>,
    /// Only check that the record and its replies are whole and unchanged
    #[arg(long, conflicts_with = "Filters")]
    verify: bool,
    /// Also the housekeeping of an agent's CLI, such as its own git, which changed nothing
    #[arg(long, conflicts_with = "verify")]
    all: bool,
    /// Print the calls as JSON, each in full
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: Filters,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Only the calls")]
struct Filters {
    /// of this node
    #[arg(long, value_name = "ID")]
    node: Option<String>,
    /// made by one of these: agent, runtime, user, check
    #[arg(long, value_name = "WHO", value_delimiter = ',', value_parser = origin)]
    by: Vec<Origin>,
    /// of this tool, such as Bash or Edit
    #[arg(long)]
    tool: Option<String>,
    /// with one of these verdicts: allow, snapshot, confirm, deny
    #[arg(long, value_delimiter = ',', value_parser = verdict)]
    verdict: Vec<Outcome>,
    /// whose rule starts with this
    #[arg(long)]
    rule: Option<String>,
    /// that reached, or were refused, a host with this in its name
    #[arg(long)]
    host: Option<String>,
    /// whose command or path holds this
    #[arg(long, value_name = "TEXT")]
    grep: Option<String>,
    /// since a time, such as 2h, 3d, 2031-01-15 or '2031-01-15 09:30'
    #[arg(long, value_name = "WHEN", value_parser = time)]
    since: Option<Timestamp>,
    /// that needed a yes
    #[arg(long)]
    asked: bool,
    /// that were refused, or were refused a host
    #[arg(long)]
    refused: bool,
}

impl Filters {
    /// A call must fit all that is given.
    fn fit(&self, call: &Call) -> bool {
        let has = |text: &Masked, part: &String| text.to_lowercase().contains(&part.to_lowercase());
        let hosts = || call.hosts.iter().chain(&call.refused_hosts);
        self.node.iter().all(|node| call.is_of_node(node))
            && (self.by.is_empty() || self.by.contains(&call.origin))
            && self.tool.iter().all(|tool| call.tool.eq_ignore_ascii_case(tool))
            && (self.verdict.is_empty() || self.verdict.contains(&call.outcome))
            && self.rule.iter().all(|rule| call.rule.starts_with(rule))
            && self.host.iter().all(|part| hosts().any(|host| has(host, part)))
            && self.grep.iter().all(|part| has(&call.action, part))
            && self.since.is_none_or(|since| call.time >= since)
            && (!self.asked || call.answer.is_some() || !call.asked.is_empty())
            && (!self.refused || call.state == CallState::Refused || !call.refused_hosts.is_empty())
    }
}

fn verdict(text: &str) -> Result<Outcome, &'static str> {
    let mut all = [Outcome::Allow, Outcome::Snapshot, Outcome::Confirm, Outcome::Deny].into_iter();
    all.find(|outcome| outcome.to_string().eq_ignore_ascii_case(text))
        .ok_or("not allow, snapshot, confirm or deny")
}

fn origin(text: &str) -> Result<Origin, &'static str> {
    serde_json::from_value(text.into()).map_err(|_| "not agent, runtime, user or check")
}

pub(super) fn time(text: &str) -> Result<Timestamp, &'static str> {
    let zone = TimeZone::system();
    let local = || text.parse::<civil::DateTime>()?.to_zoned_datetime(zone.clone());
    let ago = |_| Timestamp::now().to_zoned_datetime(zone.clone()).checked_sub(text.parse::<Span>()?.abs());
    let time = text.parse().or_else(|_| local().or_else(ago).map(|time| time.timestamp()));
    time.map_err(|_| "not a time such as 2h, 3d, 2031-01-15 or '2031-01-15 09:30'")
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let name = args.run.as_deref().map(|name| context.run_name(name)).transpose()?;
    let (project, name) = (context.project(), name.as_deref());
    if args.verify {
        let found = context.with_catalog(|catalog| Ok(catalog.verify(name, &project)?))?;
        show_verification(&found, args.json)?;
        return Ok(exit(found.is_whole()));
    }
    let (mut runs, whole) = context.with_catalog(|catalog| {
        let runs = match name {
            Some(name) => vec![catalog.find(name, &project)?],
            None => catalog.of(&project).collect(),
        };
        Ok((runs, catalog.newest_skipped().is_none()))
    })?;
    let has_calls = runs.iter().any(|run| !run.calls.is_empty());
    runs.reverse();
    let shows_housekeeping = args.all || args.filters.by.contains(&Origin::Runtime);
    let mut hidden = 0;
    for run in &mut runs {
        run.calls.retain(|_, call| args.filters.fit(call));
        if !shows_housekeeping {
            let housekeeping = run.housekeeping();
            hidden += housekeeping.len();
            run.calls.retain(|call, _| !housekeeping.contains(call));
        }
    }
    runs.retain(|run| !run.calls.is_empty());
    match (args.json, runs.is_empty()) {
        (true, _) => output::json(&runs.iter().flat_map(|run| run.calls.values()).collect::<Vec<_>>())?,
        (false, true) if hidden > 0 => {}
        (false, true) if has_calls => output::result("No call fits that.")?,
        (false, true) => output::result("No calls are recorded here.")?,
        (false, false) => output::result(&runs.iter().map(listing).collect::<Vec<_>>().join("\n\n"))?,
    }
    if hidden > 0 && !args.json {
        let (gap, calls) = (if runs.is_empty() { "" } else { "\n" }, counted(hidden, "call"));
        let text = format!("{gap}Not shown: {calls} of the CLI's own housekeeping. `--all` shows them.");
        output::result(&text)?;
    }
    Ok(exit(whole))
}

fn show_verification(found: &Verification, as_json: bool) -> Result<()> {
    let removed = found.removed.iter().map(|(run, anchor)| {
        let hint = format!("if you removed it, remove {} too", anchor.display());
        (run, Hinted::new(format!("run {run} was removed"), hint).explain())
    });
    let problems = found.failed.iter().map(|(run, error)| (run, error.explain())).chain(removed);
    if as_json {
        let problems: Vec<Value> = problems.map(|(run, text)| json!({"run": run, "problem": text})).collect();
        let (whole, runs) = (found.is_whole(), found.whole + problems.len());
        return output::json(
            &json!({"verified": whole, "runs": runs, "problems": problems, "torn": found.torn}),
        );
    }
    let torn =
        found.torn.iter().map(|run| format!("A crash tore the last line of run {run}, which is left out."));
    let verdict = match found.is_whole() {
        true => format!("The record of {} is whole.", counted(found.whole, "run")),
        false => "The record is not whole.".to_owned(),
    };
    let lines: Vec<String> =
        torn.chain(problems.map(|(_, text)| printable(&text))).chain([verdict]).collect();
    output::result(&lines.join("\n"))
}

fn listing(run: &Run) -> String {
    let title =
        format!("run {}  {}  {}", run.id, local_time(run.started, "%F %R"), excerpt(&run.title(), 60));
    let heads = ["STEP", "TIME", "NODE", "BY", "VERDICT", "RULE", "POINT", "RESULT", "CALL"];
    format!("{}\n{}", Colour::Bold.out(&title), table(heads, run.calls.values().map(row)))
}

fn row(call: &Call) -> [Cell; 9] {
    let by = match call.origin {
        Origin::Agent => "agent",
        Origin::Runtime => "runtime",
        Origin::User => "you",
        Origin::Check => "verify",
    };
    let result = match (call.state, call.exit, call.answer) {
        (CallState::Refused, _, Some(Answer::No)) => "you said no".to_owned(),
        (CallState::Refused, _, Some(Answer::NobodyToAsk)) => "refused: no one to ask".to_owned(),
        (CallState::Refused, ..) => "refused".to_owned(),
        (CallState::NotRun, ..) => "not run".to_owned(),
        (CallState::Started, ..) | (CallState::Finished, None, _) => "unfinished".to_owned(),
        (CallState::Finished, Some(exit), Some(Answer::Ahead)) => format!("allowed ahead; exit {exit}"),
        (CallState::Finished, Some(exit), Some(_)) => format!("you said yes; exit {exit}"),
        (CallState::Finished, Some(exit), None) => format!("exit {exit}"),
    };
    let lists = [("granted", &call.granted), ("reached", &call.hosts), ("was refused", &call.refused_hosts)];
    let remarks = lists
        .iter()
        .flat_map(|(verb, all)| all.iter().map(move |one| format!("  [{verb} {}]", excerpt(one, 100))));
    let asked = call.asked.iter().map(|(about, answer)| {
        let answer = match answer {
            Answer::Yes | Answer::Always | Answer::Everywhere => "you said yes",
            Answer::Ahead => "allowed ahead",
            Answer::No => "you said no",
            Answer::NobodyToAsk => "no one to ask",
        };
        format!("  [{}: {answer}]", excerpt(about, 100))
    });
    let remarks = String::from_iter(asked.chain(remarks));
    [
        call.call.to_string().into(),
        local_time(call.time, "%T").into(),
        call.node.as_deref().unwrap_or("-").into(),
        by.into(),
        Cell::coloured(call.outcome.to_string(), Colour::of(call.outcome)),
        call.rule.as_str().into(),
        call.point.as_ref().map_or("-".to_owned(), |point| format!("{point:.8}")).into(),
        result.into(),
        format!("{} {}{remarks}", excerpt(&call.tool, 30), excerpt(&call.action, 100)).into(),
    ]
}
