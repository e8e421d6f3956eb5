//! What a node costs: `run` nodes beside make and bubblewrap, and real `claude` nodes on a scripted model.

use std::fmt::Write;
use std::process::Stdio;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};
use hobble_scripted_model::{Response, Server};
use serde_json::json;

use crate::bench::{Bench, HOBBLE, family, megabytes, proc_file};

const WIDTH: usize = 10;
const AGENTS: usize = 32;
const STEP: &str = "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp sh -c";
const RUN: [&str; 3] = [HOBBLE, "run", "../graph.yaml"];

/// The nodes that a node depends on.
type Shape = fn(usize) -> Vec<usize>;

const SHAPES: [(&str, Shape); 3] = [
    ("chain", |node| Vec::from_iter(node.checked_sub(1))),
    ("wide", |_| Vec::new()),
    ("layered", |node| {
        let above = (node / WIDTH)
            .checked_sub(1)
            .map(|layer| [0, 1, 3].map(|step| layer * WIDTH + (node + step) % WIDTH));
        above.map(Vec::from).unwrap_or_default()
    }),
];

pub(crate) fn measure(bench: &Bench) -> Result<()> {
    for (name, shape) in SHAPES {
        lay_out(bench, shape, 1000, "true")?;
        let make = ["make", "-j10", "-f", "../Makefile"];
        let [(peer, _), (own, ratio)] = bench.race(3, [&make, &RUN])?;
        println!("{name}, 1,000 nodes: {own:.0} ms, {ratio:.2} x make with bubblewrap ({peer:.0} ms)");
        lay_out(bench, shape, 1000, "sh script.sh")?;
        let [_, (_, ratio)] = bench.race(1, [&make, &RUN])?;
        println!("{name}, 1,000 nodes that may write: {ratio:.2} x make with bubblewrap");
        lay_out(bench, shape, 10_000, "true")?;
        let (time, peak, _) = observe(bench, false)?;
        println!("{name}, 10,000 nodes: {time:.0} ms, {:.1} x 1,000 nodes; {peak:.0} MB at most", time / own);
    }
    Ok(())
}

fn lay_out(bench: &Bench, shape: Shape, nodes: usize, command: &str) -> Result<()> {
    let names = |nodes: Vec<usize>| Vec::from_iter(nodes.iter().map(|node| format!("n{node}")));
    let mut graph = format!("concurrency: {WIDTH}\nnodes:\n");
    let mut makefile = format!("all: {}\n", names((0..nodes).collect()).join(" "));
    for node in 0..nodes {
        let parents = names(shape(node));
        writeln!(graph, "  - {{id: n{node}, run: '{command}', depends_on: [{}]}}", parents.join(", "))?;
        writeln!(makefile, "n{node}: {}\n\t@{STEP} '{command}'", parents.join(" "))?;
    }
    bench.write("../graph.yaml", graph)?;
    bench.write("../Makefile", makefile)
}

/// Runs the graph. Gives its time, the peak memory of the `hobble` process, and that of all hobble's
/// processes together, with shared pages counted once.
fn observe(bench: &Bench, with_helpers: bool) -> Result<(f64, f64, f64)> {
    let (log, began) = (bench.project().with_file_name("log"), Instant::now());
    let mut child = bench.command(&RUN).stdout(Stdio::null()).stderr(fs::File::create(&log)?).spawn()?;
    let (mut own, mut all) = (0.0_f64, 0.0_f64);
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        own = own.max(megabytes(child.id(), "VmHWM:"));
        if with_helpers {
            let is_cli = |pid| proc_file(pid, "cmdline").starts_with("/run/hobble/agent");
            all = all.max(family(child.id(), is_cli).iter().map(|pid| megabytes(*pid, "Pss:")).sum());
        }
        thread::sleep(Duration::from_millis(100));
    };
    ensure!(status.success(), "the graph failed: {}", fs::read_to_string(log)?);
    Ok((began.elapsed().as_secs_f64() * 1000.0, own, all))
}

/// The model answers no node until all have asked, so they really run at once.
pub(crate) fn measure_agents(bench: &Bench) -> Result<()> {
    let asking = Arc::new((Mutex::new(0), Condvar::new()));
    let model = Server::start(move |request| {
        if !request.is_for_the_model() {
            return Response::Json(404, json!({}));
        }
        if request.body.contains("\"tool_result\"") {
            return Response::Text("done".into());
        }
        let (count, changed) = &*asking;
        let all_came = count.lock().ok().and_then(|mut count| {
            *count += 1;
            changed.notify_all();
            changed.wait_timeout_while(count, Duration::from_mins(2), |count| *count < AGENTS).ok()
        });
        match all_came.is_some_and(|(_, wait)| !wait.timed_out()) {
            true => Response::Tools(vec![("Bash", json!({"command": "sh script.sh"}))]),
            false => Response::Json(400, json!({"error": {"message": "the nodes did not all run at once"}})),
        }
    })?;
    let claude = bench.logged_in_claude()?;
    let settings = format!("[runtimes.claude]\ncommand = '{claude}'\nbase_url = '{}'\n", model.url());
    bench.write("../.config/hobble/config.toml", settings)?;
    let nodes: String = (0..AGENTS).map(|node| format!("  - {{id: n{node}, prompt: go}}\n")).collect();
    bench.write("../graph.yaml", format!("concurrency: {AGENTS}\nnodes:\n{nodes}"))?;
    let (time, own, all) = observe(bench, true)?;
    println!(
        "{AGENTS} claude nodes at once: all passed in {time:.0} ms; hobble {own:.0} MB, {all:.0} MB with its sandboxes"
    );
    Ok(())
}
