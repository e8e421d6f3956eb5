//! `hobble check`: prints the guard's verdict on a command, or on each of a batch. It runs and records
//! nothing.

use std::io::{self, BufRead, BufWriter, Read, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::error::Result;
use hobble_broker::{Checker, untrusted_notice};
use hobble_policy::{Outcome, printable_line};
use serde::Deserialize;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::{Context, TermsArgs, exit};
use crate::output::{self, Colour, complain, excerpt, note};

/// The longest line of a batch: room for a command that is past its own limit, escaped.
const MAX_LINE_BYTES: u64 = 16 << 20;
const SHOWN_CHARS: usize = 200;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A line of bash
    #[arg(allow_hyphen_values = true, required_unless_present = "batch", conflicts_with = "batch")]
    text: Option<String>,
    /// Read lines of {"id","command"}, and write lines of {"id","outcome","rule","reason"}
    #[arg(long)]
    batch: bool,
    /// Judge as if in this folder, which need not exist
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    #[command(flatten)]
    terms: TermsArgs,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let Context { machine, directory } = &Context::on(&args.terms)?;
    let checker =
        Checker::new(machine, &args.project.iter().fold(directory.clone(), |at, dir| at.join(dir)))?;
    if let Some(text) = untrusted_notice(checker.untrusted()) {
        note(&text);
    }
    let Some(text) = &args.text else { return batch(&checker) };
    let verdict = checker.check(text);
    let mask = |text: &str| checker.masker().mask(text);
    let explanation = verdict.explanation();
    let parts = [("What", &explanation.what), ("To", &explanation.target), ("Undo", &explanation.undo)];
    if args.json {
        let [what, target, undo] = parts.map(|(_, part)| mask(part));
        output::json(&json!({
            "outcome": verdict.outcome(), "rule": verdict.rule(), "reason": mask(&explanation.to_string()),
            "what": what, "target": target, "undo": undo, "instead": explanation.instead, "span": verdict.span(),
        }))?;
        return Ok(ExitCode::SUCCESS);
    }
    let colour = Colour::of(verdict.outcome());
    let mut lines = vec![format!("{} ({})", colour.out(&verdict.outcome().to_string()), verdict.rule())];
    let said = parts.iter().filter(|(label, _)| *label != "To" || explanation.has_target);
    lines.extend(said.map(|(label, part)| format!("  {label:<7} {}", mask(part))));
    lines.extend(explanation.instead.iter().map(|instead| format!("  Instead {instead}")));
    if let Some([before, part, after]) = verdict.span().and_then(|span| around(text, span)) {
        // A secret that the span cuts in two would not be recognised in its pieces.
        let [before, part, after] = match [before, part, after].map(|piece| mask(piece).to_string()) {
            pieces if pieces.concat() == *mask(&[before, part, after].concat()) => pieces,
            _ => [String::new(), mask(&[before, part, after].concat()).to_string(), String::new()],
        };
        let mut before = printable_line(&before);
        if let Some((cut, _)) = before.char_indices().nth_back(SHOWN_CHARS / 4) {
            before.replace_range(..cut, "…");
        }
        let part = excerpt(&part, SHOWN_CHARS);
        let after: String = printable_line(&after).chars().take(SHOWN_CHARS / 4).collect();
        let marks = colour.out(&"^".repeat(part.width()));
        lines.push(format!("    | {before}{part}{after}\n    | {}{marks}", " ".repeat(before.width())));
    }
    output::result(&lines.join("\n"))?;
    Ok(ExitCode::SUCCESS)
}

/// The span, with the rest of the line before it and after it.
fn around(text: &str, span: Range<usize>) -> Option<[&str; 3]> {
    let part = text.get(span.clone())?.trim_end_matches([' ', '\t', '\n', '&', '|', ';']);
    let (before, after) = (text.get(..span.start)?, text.get(span.start + part.len()..)?);
    Some([before.rsplit('\n').next()?, part, after.split('\n').next()?]).filter(|_| !part.is_empty())
}

#[derive(Deserialize)]
struct Request {
    #[serde(default)]
    id: Value,
    command: String,
}

/// Judges each line of the input. One that cannot be read is denied, so that the answers still match the lines.
fn batch(checker: &Checker) -> Result<ExitCode> {
    let (mut input, mut out) = (io::BufReader::new(io::stdin()), BufWriter::new(io::stdout().lock()));
    let (mut line, mut all_read) = (Vec::new(), true);
    for number in 1.. {
        line.clear();
        if input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if text.is_empty() {
            continue;
        }
        let (id, outcome, rule, reason) = match serde_json::from_slice::<Request>(text) {
            Ok(Request { id, command }) => {
                let verdict = checker.check(&command);
                let reason = checker.masker().mask(&verdict.explanation().to_string());
                (id, verdict.outcome(), verdict.rule(), reason.to_string())
            }
            Err(error) => {
                let reason = format!(r#"line {number} is not {{"id": ..., "command": "..."}}: {error}"#);
                complain(&reason);
                all_read = false;
                let id = serde_json::from_slice::<Value>(text).ok().and_then(|line| line.get("id").cloned());
                (id.unwrap_or_default(), Outcome::Deny, "batch.bad-line", reason)
            }
        };
        // Flushed whenever the input has run dry, for a caller that waits for each answer.
        let written =
            writeln!(out, "{}", json!({"id": id, "outcome": outcome, "rule": rule, "reason": reason}))
                .and_then(|()| if input.buffer().is_empty() { out.flush() } else { Ok(()) });
        match written {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            written => written?,
        }
    }
    Ok(exit(all_read))
}
