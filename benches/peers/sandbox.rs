use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::thread;

use anyhow::{Context, Result};
use serde_json::json;

use crate::bench::{Bench, HOBBLE, family, megabytes, proc_file};

const DOWNLOAD_BYTES: usize = 500_000_000;
const CALLS: usize = 300;
const BUBBLEWRAP: &str =
    "bwrap --unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp";

pub(crate) fn measure(bench: &Bench) -> Result<()> {
    let server = TcpListener::bind("127.0.0.1:0")?;
    let host = server.local_addr()?.to_string();
    thread::spawn(move || server.incoming().flatten().for_each(|client| drop(serve(&client))));
    let srt_settings = json!({
        "network": {"allowedDomains": ["127.0.0.1"], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
    });
    bench.write("../.srt-settings.json", srt_settings.to_string())?;
    bench.write("../.codex/config.toml", "")?;
    let tools: [(&str, Vec<&str>); 4] = [
        ("bubblewrap", BUBBLEWRAP.split(' ').collect()),
        ("hobble exec", vec![HOBBLE, "exec", "--"]),
        ("srt", vec!["srt", "--"]),
        ("codex sandbox", vec!["codex", "sandbox", "-P", ":workspace", "--"]),
    ];

    let starts = tools.each_ref().map(|(_, words)| [words.as_slice(), &["true"]].concat());
    let times = bench.race(50, starts.each_ref().map(Vec::as_slice))?;
    for ((name, words), (time, ratio)) in tools.iter().zip(times) {
        let [each, once] = resident(bench, words)?;
        println!(
            "{name}: starts in {time:.1} ms, {ratio:.2} x bubblewrap; {each:.1} MB resident, {once:.1} MB with shared pages counted once"
        );
    }
    further_command(bench)?;

    let url = format!("http://{host}/");
    let curl = ["curl", "-sSf", "--noproxy", "", "--proxytunnel", "-o", "/dev/null", &url];
    let ours = [&[HOBBLE, "exec", "--host", &host, "--"], &curl[..]].concat();
    // srt sometimes loses the last kilobytes, for which curl exits with 18.
    let theirs = [&["sh", "-c", r#"srt -- "$@" || [ $? = 18 ]"#, "sh"], &curl[..]].concat();
    let [(direct, _), (_, hobble), (_, srt)] = bench.race(5, [&curl, &ours, &theirs])?;
    println!(
        "500 MB: {direct:.0} ms direct; hobble {:.2} and srt {:.2} of that speed",
        1.0 / hobble,
        1.0 / srt
    );

    let script = || bench.race(10, [&[HOBBLE, "exec", "--", "sh", "script.sh"]]).map(|[(time, _)]| time);
    let small = script()?;
    bench.fill(50_000, 3500)?;
    println!(
        "a script under hobble exec: {small:.0} ms in a small project, {:.0} ms at 50,000 files",
        script()?
    );
    Ok(())
}

/// Of the tool's own processes, while a command waits.
fn resident(bench: &Bench, tool: &[&str]) -> Result<[f64; 2]> {
    let mut command = bench.command(&[tool, &["sh", "-c", "echo; exec cat"]].concat());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    child.stdout.as_mut().context("no output")?.read_exact(&mut [0])?;
    let mut own = family(child.id(), |_| false);
    own.retain(|pid| !["bash", "cat", "sh"].contains(&proc_file(*pid, "comm").trim_end()));
    let sizes = ["VmRSS:", "Pss:"].map(|field| own.iter().map(|pid| megabytes(*pid, field)).sum());
    child.wait()?;
    Ok(sizes)
}

/// A scripted agent makes many calls in one node, and a node with none is subtracted.
fn further_command(bench: &Bench) -> Result<()> {
    for (name, calls) in [("many", CALLS), ("none", 0)] {
        let call = json!({"tool": "Bash", "input": {"command": "true"}});
        bench.write(format!("../{name}.jsonl"), format!("{call}\n").repeat(calls) + r#"{"reply": ""}"#)?;
        bench.write(
            format!("../{name}.yaml"),
            format!("nodes: [{{id: a, prompt: go, runtime: replay, script: {name}.jsonl}}]"),
        )?;
    }
    let [(many, _), (none, _)] =
        bench.race(5, [&[HOBBLE, "run", "../many.yaml"], &[HOBBLE, "run", "../none.yaml"]])?;
    let [(outside, _)] = bench.race(CALLS, [&["/bin/bash", "--norc", "-c", "true"]])?;
    println!("a further command: {:.2} ms inside, {outside:.2} ms outside", (many - none) / CALLS as f64);
    Ok(())
}

fn serve(mut client: &TcpStream) -> io::Result<()> {
    BufReader::new(client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
    write!(client, "HTTP/1.1 200 OK\r\ncontent-length: {DOWNLOAD_BYTES}\r\n\r\n")?;
    let block = vec![0; 1_000_000];
    (0..DOWNLOAD_BYTES / block.len()).try_for_each(|_| client.write_all(&block))
}
