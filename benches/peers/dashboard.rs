//! The dashboard in Chromium, with many runs and with a large one.

use std::io::{BufRead, BufReader, Lines, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdout, Stdio};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::bench::{Bench, HOBBLE, median};

const DRIVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/kit/browser.cjs");
const MODULES: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/clis/browser/node_modules");
const RUN: [&str; 3] = [HOBBLE, "run", "../graph.yaml"];
const IDLE: Duration = Duration::from_secs(10);

/// Notes when each selector first matches, in milliseconds since the page was asked for.
const STOPWATCH: &str = "globalThis.seen = {}; new MutationObserver(() => {
    seen.changes++;
    for (const part of ['.run', '.lane', '.box', '.diff-lines']) if (document.querySelector(part)) seen[part] ??= performance.now();
    const time = document.querySelector('.question time');
    if (time) seen[time.dateTime] ??= Date.now() - Date.parse(time.dateTime);
}).observe(document, {childList: true, subtree: true, attributes: true, characterData: true})";

pub(crate) fn measure(bench: &Bench) -> Result<()> {
    bench.write("../graph.yaml", "nodes: [{id: a, run: 'true'}]")?;
    thread::scope(|scope| {
        let makers = [(); 8].map(|()| scope.spawn(|| (0..125).try_for_each(|_| bench.time(&RUN).map(drop))));
        makers.into_iter().try_for_each(|maker| maker.join().ok().context("a thread failed")?)
    })?;
    let mut browser = Talker::start(bench, &["env", &format!("NODE_PATH={MODULES}"), "node", DRIVER])?;
    browser.step(json!([null, "addInitScript", STOPWATCH]))?;
    let mut server = Talker::start(bench, &[HOBBLE, "serve", "--json"])?;
    let said = server.line()?;
    let text = |name: &str| said.get(name).and_then(Value::as_str).context("serve said too little");
    let home = text("url")?.split('#').next().unwrap_or_default();
    let first = browser.load(text("url")?, ".run")?;
    browser.load(&format!("{home}runs"), ".run")?;
    browser.step(json!(["h1:text-is('1,000 runs')", "waitFor"]))?;
    let (ticks, again) = (server.cpu_ticks()?, browser.load(home, ".run")?);
    println!("1,000 runs: listed after {first:.0} ms by a new server, and after {again:.0} ms from then on");
    println!("reading them all: {ticks} clock ticks in the server");

    bench.write("../graph.yaml", "nodes: [{id: gate, type: gate}]")?;
    let delays = (0..9).map(|_| {
        bench.command(&RUN).output()?;
        browser.step(json!([".question", "waitFor"]))?;
        let delay = browser.number("seen[document.querySelector('.question time').dateTime]")?;
        bench.time(&[HOBBLE, "answer", "last", "--yes"])?;
        browser.step(json!([".question", "waitFor", {"state": "detached"}])).map(|_| delay)
    });
    println!("a question: shown {:.0} ms after its record", median(delays.collect::<Result<_>>()?));

    thread::sleep(Duration::from_secs(2));
    browser.number("seen.changes = 0")?;
    let before = server.cpu_ticks()?;
    thread::sleep(IDLE);
    let (ticks, changes) = (server.cpu_ticks()? - before, browser.number("seen.changes")?);
    println!("idle for {IDLE:?}: {ticks} clock ticks in the server, {changes} changes to the page");
    browser.step(json!([null, "goto", "about:blank"]))?;

    let parents = |node: usize| node.checked_sub(10).map(|parent| format!("n{parent}")).unwrap_or_default();
    let nodes =
        (0..1000).map(|node| format!("- {{id: n{node}, run: 'true', depends_on: [{}]}}\n", parents(node)));
    bench.write("../graph.yaml", format!("concurrency: 10\nnodes:\n{}", String::from_iter(nodes)))?;
    let (bearer, host) = (text("token")?, home.trim_start_matches("http://").trim_end_matches('/'));
    let ratios = (0..5).map(|_| {
        let (alone, mut unread) = (bench.time(&RUN)?, TcpStream::connect(host)?);
        write!(
            unread,
            "GET /api/cards/events HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {bearer}\r\n\r\n"
        )?;
        Ok(bench.time(&RUN)? / alone)
    });
    let ratios = ratios.collect::<Result<Vec<_>>>()?;
    println!(
        "1,000 nodes beside a stream that nobody reads: {:.2} x the time alone, of {ratios:.2?}",
        median(ratios.clone())
    );

    browser.load(home, ".run")?;
    let page = browser.step(json!([null, "evaluate", "document.querySelector('.run').href"]))?;
    let page = page.as_str().context("no link to the run")?;
    let (list, picture) =
        (browser.load(page, ".lane")?, browser.load(&format!("{page}?view=graph"), ".box")?);
    println!("1,000 nodes: listed after {list:.0} ms, drawn after {picture:.0} ms");
    Ok(server.child.kill()?)
}

/// A run that changes 1,000 files of 60 lines, and moves a tenth of them.
pub(crate) fn measure_diff(bench: &Bench) -> Result<()> {
    for file in 0..1000 {
        let lines =
            (0..60).map(|line| format!("export const value{line} = compute({file}, \"line {line}\");\n"));
        bench.write(format!("src/{}/{file}.js", file / 100), String::from_iter(lines))?;
    }
    bench.time(&["sh", "-c", "git add -A && git commit -qm start"])?;
    let mut browser = Talker::start(bench, &["env", &format!("NODE_PATH={MODULES}"), "node", DRIVER])?;
    browser.step(json!([null, "addInitScript", STOPWATCH]))?;
    let mut server = Talker::start(bench, &[HOBBLE, "serve", "--json"])?;
    let said = server.line()?;
    let link = said.get("url").and_then(Value::as_str).context("serve said too little")?;
    browser.step(json!([null, "goto", link]))?;
    let home = link.split('#').next().unwrap_or_default();
    for (source, place) in [("commits", "worktree: work, "), ("restore points", "")] {
        let work = "sed -i 30s/compute/derive/ src/*/*.js && mv src/0 src/moved";
        bench.write("../graph.yaml", format!("nodes: [{{id: a, {place}run: '{work}'}}]"))?;
        let report: Value = serde_json::from_slice(&bench.command(&RUN).arg("--json").output()?.stdout)?;
        let run = report.get("run").and_then(Value::as_str).context("the run has no id")?;
        let page = format!("{home}run/{run}/?view=changes");
        let times = (0..5).map(|_| browser.load(&page, ".diff-lines")).collect::<Result<Vec<_>>>()?;
        browser.step(json!([".diff-bar:has-text('1,000 files')", "waitFor"]))?;
        println!("1,000 files from {source}: listed, with the first lines, after {times:.0?} ms");
    }
    Ok(server.child.kill()?)
}

/// A program that speaks in lines of JSON.
struct Talker {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Talker {
    fn start(bench: &Bench, words: &[&str]) -> Result<Self> {
        let mut child = bench.command(words).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        Ok(Self { lines: BufReader::new(child.stdout.take().context("no pipe")?).lines(), child })
    }

    fn line(&mut self) -> Result<Value> {
        Ok(serde_json::from_str(&self.lines.next().context("it ended early")??)?)
    }

    fn step(&mut self, step: Value) -> Result<Value> {
        writeln!(self.child.stdin.as_ref().context("no pipe")?, "{step}")?;
        let answer = self.line()?;
        ensure!(answer.get("error").is_none(), "{step}: {answer}");
        Ok(answer.get("value").cloned().unwrap_or_default())
    }

    fn number(&mut self, script: &str) -> Result<f64> {
        self.step(json!([null, "evaluate", script]))?.as_f64().context("not a number")
    }

    fn load(&mut self, url: &str, selector: &str) -> Result<f64> {
        self.step(json!([null, "goto", url]))?;
        self.step(json!([selector, "waitFor"]))?;
        self.number(&format!("seen['{selector}']"))
    }

    fn cpu_ticks(&self) -> Result<u64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        Ok(stat.split(' ').skip(13).take(2).map(str::parse::<u64>).sum::<Result<_, _>>()?)
    }
}
