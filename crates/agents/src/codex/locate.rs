//! Finds Codex's native executable, among the processes that the user's `codex` starts.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::ChildStdout;

use rustix::process::Pid;

use super::{CODEX, SCRIPT_HOST};

/// Codex does not give its process id. Once it has answered, it is among the shim's processes.
pub(super) fn who_answers(output: &mut BufReader<ChildStdout>, group: Pid) -> Option<u32> {
    output.lines().map_while(Result::ok).find(|line| line.contains("userAgent"))?;
    let group = group.as_raw_nonzero().to_string();
    fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
        let pid: u32 = process.file_name().to_str()?.parse().ok()?;
        let status = fs::read_to_string(process.path().join("stat")).ok()?;
        let its_group = status.rsplit_once(") ")?.1.split(' ').nth(2)?;
        let program = fs::read_link(process.path().join("exe")).ok()?;
        let name = program.file_name()?.to_str()?;
        (its_group == group && name.starts_with(CODEX.name) && name != SCRIPT_HOST).then_some(pid)
    })
}
