//! hobble beside its peers, in one run. `scripts/bench` installs them and starts this.

#![expect(clippy::print_stdout, reason = "the figures are its result")]

mod bench;
mod calls;
mod chat;
mod checkouts;
mod dashboard;
mod graphs;
mod sandbox;
mod store;

use anyhow::Result;

use bench::Bench;

type Part = fn(&Bench) -> Result<()>;

const PARTS: &[(&str, Part)] = &[
    ("sandbox", sandbox::measure),
    ("calls", calls::measure),
    ("store", store::measure),
    ("large-store", store::measure_large),
    ("checkouts", checkouts::measure),
    ("dashboard", dashboard::measure),
    ("diff", dashboard::measure_diff),
    ("graphs", graphs::measure),
    ("agents", graphs::measure_agents),
    ("chat", chat::measure),
];

fn main() -> Result<()> {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for (name, measure) in PARTS {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            println!("# {name}");
            measure(&Bench::new()?)?;
        }
    }
    Ok(())
}
