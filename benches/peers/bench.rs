//! A scratch home with a project in it, and ways to measure commands there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tempfile::TempDir;

pub(crate) const HOBBLE: &str = env!("CARGO_BIN_EXE_hobble");

pub(crate) struct Bench {
    home: TempDir,
}

impl Bench {
    pub(crate) fn new() -> Result<Self> {
        let bench = Self { home: TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))? };
        bench.write("../.gitconfig", "[user]\nname = Bench\nemail = bench@example.com\n")?;
        bench.write("script.sh", "true\n")?;
        bench.time(&["git", "init", "-q"])?;
        Ok(bench)
    }

    pub(crate) fn project(&self) -> PathBuf {
        self.home.path().join("project")
    }

    /// `path` counts from the project.
    pub(crate) fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.project().join(path);
        fs::create_dir_all(path.with_file_name(""))?;
        Ok(fs::write(path, content)?)
    }

    /// The pinned one, with a made-up login.
    pub(crate) fn logged_in_claude(&self) -> Result<String> {
        let login = json!({"claudeAiOauth": {
            "accessToken": "made-up", "refreshToken": "made-up", "expiresAt": 4_102_444_800_000_u64,
            "scopes": ["user:inference"], "subscriptionType": "max",
        }});
        self.write("../.claude/.credentials.json", login.to_string())?;
        std::env::var("BENCH_CLAUDE")
            .context("BENCH_CLAUDE must name the pinned claude, as scripts/bench has it")
    }

    /// Files of text, a hundred to a folder.
    pub(crate) fn fill(&self, files: usize, mean_bytes: usize) -> Result<()> {
        let mut random = fastrand::Rng::with_seed(1);
        let words: Vec<String> =
            (0..4096).map(|_| (0..random.usize(2..10)).map(|_| random.lowercase()).collect()).collect();
        (0..files).try_for_each(|number| {
            let (mut text, size) = (String::new(), random.usize(..2 * mean_bytes));
            while text.len() < size {
                text.extend([random.choice(&words).map_or("", String::as_str), " "]);
            }
            self.write(format!("src/{}/{}/{number}.txt", number / 2000, number / 100), text)
        })
    }

    pub(crate) fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(words.first().copied().unwrap_or_default());
        command.args(words.iter().skip(1)).current_dir(self.project()).stdin(Stdio::null()).env_clear();
        command.env("HOME", self.home.path()).env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command
    }

    /// In milliseconds.
    pub(crate) fn time(&self, words: &[&str]) -> Result<f64> {
        let (mut command, began) = (self.command(words), Instant::now());
        let output = command.output()?;
        ensure!(output.status.success(), "{words:?} failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(began.elapsed().as_secs_f64() * 1000.0)
    }

    /// A command's time, and its peak memory in megabytes.
    pub(crate) fn peak(&self, words: &[&str]) -> Result<(f64, f64)> {
        let time = self.time(&[&["time", "-f", "%M", "-o", "../peak"], words].concat())?;
        Ok((time, fs::read_to_string(self.project().join("../peak"))?.trim().parse::<f64>()? / 1000.0))
    }

    /// Runs the commands in turn, `rounds` times after one to warm up. Gives each one's median time, and the
    /// median of its ratios to the first command of the same round.
    pub(crate) fn race<const N: usize>(
        &self,
        rounds: usize,
        commands: [&[&str]; N],
    ) -> Result<[(f64, f64); N]> {
        let mut samples = [(); N].map(|()| (Vec::new(), Vec::new()));
        for round in 0..=rounds {
            let mut first = None;
            for (words, (times, ratios)) in commands.iter().zip(&mut samples) {
                let time = self.time(words)?;
                if round > 0 {
                    times.push(time);
                    ratios.push(time / *first.get_or_insert(time));
                }
            }
        }
        Ok(samples.map(|(times, ratios)| (median(times), median(ratios))))
    }
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// A file of a process in `/proc`, which is empty once that has ended.
pub(crate) fn proc_file(pid: u32, name: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default()
}

/// `Pss:` or a field of the process's `status`.
pub(crate) fn megabytes(pid: u32, field: &str) -> f64 {
    let text = proc_file(pid, if field == "Pss:" { "smaps_rollup" } else { "status" });
    let kilobytes = text.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
    kilobytes.and_then(|kilobytes| kilobytes.parse::<f64>().ok()).unwrap_or_default() / 1000.0
}

/// A process and all below it, less each that `is_left_out` and those below that.
pub(crate) fn family(pid: u32, is_left_out: fn(u32) -> bool) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    let children = children.split_whitespace().filter_map(|child| child.parse().ok());
    let below = children.filter(|child| !is_left_out(*child)).flat_map(|child| family(child, is_left_out));
    [pid].into_iter().chain(below).collect()
}
