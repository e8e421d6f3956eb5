use std::time::Duration;

use anyhow::{Context, Result};

use crate::bench::{Bench, HOBBLE};

const MEAN_FILE_BYTES: usize = 3500;
const SAVE: &[&str] = &[HOBBLE, "save"];
const STATUS: &[&str] = &["git", "status", "--porcelain"];
const SHADOW: &[&str] = &["git", "--git-dir=../shadow", "--work-tree=.", "add", "-A"];

pub(crate) fn measure(bench: &Bench) -> Result<()> {
    let [(_, _), (save, ratio)] = bench.race(100, [STATUS, SAVE])?;
    println!("a small project: a save takes {save:.1} ms, {ratio:.2} x git status");
    at(&Bench::new()?, 50_000)?;
    for megabytes in [10, 100] {
        let bench = Bench::new()?;
        bench.time(&["sh", "-c", &format!("head -c {megabytes}M /dev/urandom > file")])?;
        println!("one file of {megabytes} MiB: {:.0} MB resident", first_save(&bench)?.1);
    }
    Ok(())
}

pub(crate) fn measure_large(bench: &Bench) -> Result<()> {
    at(bench, 500_000)
}

fn at(bench: &Bench, files: usize) -> Result<()> {
    bench.fill(files, MEAN_FILE_BYTES)?;
    bench.time(&["git", "init", "-q", "--bare", "../shadow"])?;
    bench.time(&["sync"])?;
    // Otherwise the first of the two would fetch the files from the disk for the second.
    bench.time(&["sh", "-c", "find src -type f -exec cat {} + >/dev/null"])?;
    let ((alone, _), shadow) = (first_save(bench)?, bench.time(SHADOW)?);
    println!(
        "{files} files, first save: {alone:.0} ms, {:.2} x a shadow git's {shadow:.0} ms",
        alone / shadow
    );

    // The shadow's objects and index become the project's own, which spares adding every file again.
    let adopt =
        "cp -al ../shadow/objects/?? .git/objects; cp ../shadow/index .git; git -c gc.auto=0 commit -qm all";
    for (objects, script) in [("loose", adopt), ("packed", "git -c pack.window=0 gc -q")] {
        bench.time(&["sh", "-ec", script])?;
        bench.time(&["sync"])?;
        // Both git and hobble read a file again that has only just changed.
        std::thread::sleep(Duration::from_secs(3));
        let (first, memory) = first_save(bench)?;
        let stored = stored_bytes(bench)?;
        println!(
            "with git's objects {objects}: first save {first:.0} ms, {:.2} x the shadow's; {memory:.0} MB resident; {} MB stored",
            first / shadow,
            stored / 1_000_000
        );
        let [(status, _), (save, ratio), (_, shadow)] = bench.race(15, [STATUS, SAVE, SHADOW])?;
        println!(
            "  nothing changed: {save:.0} ms, {ratio:.2} x git status's {status:.0} ms; the shadow {shadow:.2} x"
        );
        let edit = ["sh", "-c", "echo $$ >> src/0/0/0.txt"];
        let [(status, _), _, (save, ratio), (_, shadow)] = bench.race(15, [STATUS, &edit, SAVE, SHADOW])?;
        println!(
            "  one file changed: {save:.0} ms, {ratio:.2} x git status's {status:.0} ms; the shadow {shadow:.2} x; {} kB more each time",
            stored_bytes(bench)?.saturating_sub(stored) / 16_000
        );
    }
    Ok(())
}

/// Its time, and its peak memory in megabytes.
fn first_save(bench: &Bench) -> Result<(f64, f64)> {
    bench.time(&[HOBBLE, "clean", "--all"])?;
    bench.peak(SAVE)
}

fn stored_bytes(bench: &Bench) -> Result<u64> {
    let report = bench.command(&[HOBBLE, "clean", "--json"]).output()?.stdout;
    let report: serde_json::Value = serde_json::from_slice(&report)?;
    report.pointer("/space/projects/0/restore_points").and_then(serde_json::Value::as_u64).context("no store")
}
