use anyhow::Result;

use crate::bench::{Bench, HOBBLE};

const FILES: usize = 200_000;
const MEAN_FILE_BYTES: usize = 4000;
const RUN: &[&str] = &[HOBBLE, "run", "../graph.yaml"];

/// A whole run of one node, so the time includes collecting and removing the checkout.
pub(crate) fn measure(bench: &Bench) -> Result<()> {
    bench.write("../graph.yaml", "nodes: [{id: a, worktree: w, run: test -f node_modules/0/0/0.txt}]")?;
    bench.write(".gitignore", "node_modules\n")?;
    bench.fill(FILES, MEAN_FILE_BYTES)?;
    bench.time(&["sh", "-ec", "mv src node_modules; git add .; git commit -qm start; sync"])?;
    let first = bench.time(RUN)?;
    bench.time(&["sync"])?;
    let copy = bench.time(&["cp", "-a", "node_modules", "../copy"])?;
    bench.time(&["sync"])?;
    let [(later, _)] = bench.race(3, [RUN])?;
    println!("{FILES} files in node_modules, which cp -a copies in {copy:.0} ms");
    println!("  the project's first checkout: {first:.0} ms, {:.2} x", first / copy);
    println!("  a later one: {later:.0} ms, {:.2} x", later / copy);
    Ok(())
}
