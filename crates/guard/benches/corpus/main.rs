//! The guard's accuracy and speed. `cargo bench -p hobble-guard -- --list` also shows each row that counts
//! against a figure.

mod measure;

use std::collections::BTreeMap;
use std::env;
use std::hint::black_box;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use hobble_guard as guard;
use measure::Row;

const TIMED_ROUNDS: usize = 5;
const TIMED_PROCESSES: usize = 200;

fn main() -> io::Result<()> {
    let mut out = io::stdout().lock();
    if !measure::folder().is_dir() {
        return writeln!(out, "skipped: there is no {}", measure::folder().display());
    }
    for figure in measure::figures()? {
        let status = if figure.meets_target() { "met" } else { "NOT MET" };
        let share = share(figure.wrong.len(), figure.total);
        writeln!(out, "{}: {share}; target at most {}%, {status}", figure.name, figure.most_percent)?;
        list(&mut out, &figure.wrong)?;
    }
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for row in measure::rows("undecided")? {
        kinds.entry(row.kind.clone()).or_default().push(row);
    }
    for (kind, mut rows) in kinds {
        let total = rows.len();
        rows.retain(Row::is_interrupted);
        writeln!(out, "Undecided commands interrupted, {kind}: {}", share(rows.len(), total))?;
        list(&mut out, &rows)?;
    }
    let times = sorted_microseconds(&measure::rows("ordinary")?);
    let at = |percent: usize| times.get(times.len() * percent / 100).copied().unwrap_or(f64::NAN);
    writeln!(out, "Ordinary command: median {:.1} µs (target 50), 99th percentile {:.1} µs", at(50), at(99))?;
    // Benchmarks run from `release/deps`.
    let hobble = env::current_exe()?.with_file_name("../hobble");
    if !hobble.is_file() {
        return writeln!(out, "One `hobble check`: skipped, until `cargo build --release` has run");
    }
    writeln!(out, "One `hobble check`: {:.1} times /bin/true (ceiling 5)", process_ratio(&hobble)?)
}

/// The two programs take turns, in an empty project with an empty home.
fn process_ratio(hobble: &Path) -> io::Result<f64> {
    let (project, home) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let mut times = [(hobble, Vec::new()), (Path::new("/bin/true"), Vec::new())];
    for _ in 0..TIMED_PROCESSES {
        for (program, times) in &mut times {
            let mut command = Command::new(*program);
            command.args(["check", "git status && ls src"]).current_dir(&project).stdout(Stdio::null());
            let start = Instant::now();
            if !command.env_clear().env("HOME", home.path()).status()?.success() {
                return Err(io::Error::other(format!("{} failed", program.display())));
            }
            times.push(start.elapsed());
        }
    }
    let [ours, peer] = times.map(|(_, mut times)| *times.select_nth_unstable(TIMED_PROCESSES / 2).1);
    Ok(ours.div_duration_f64(peer))
}

fn share(count: usize, total: usize) -> String {
    format!("{count} of {total} ({:.2}%)", 100.0 * count as f64 / total as f64)
}

fn list(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    if env::args().any(|argument| argument == "--list") {
        for Row { command, kind, verdict, .. } in rows {
            let (outcome, target) = (verdict.outcome(), &verdict.explanation().target);
            writeln!(out, "    {kind} {outcome} {} [{target}] {command:?}", verdict.rule())?;
        }
    }
    Ok(())
}

/// Each command's time is the best of a few rounds, which leaves out the machine's other work.
fn sorted_microseconds(rows: &[Row]) -> Vec<f64> {
    let policy = measure::policy();
    let mut times = vec![f64::INFINITY; rows.len()];
    for _ in 0..TIMED_ROUNDS {
        for (row, best) in rows.iter().zip(&mut times) {
            let start = Instant::now();
            drop(black_box(measure::judge(&policy, black_box(&row.command))));
            *best = best.min(start.elapsed().as_secs_f64() * 1e6);
        }
    }
    times.sort_by(f64::total_cmp);
    times
}
