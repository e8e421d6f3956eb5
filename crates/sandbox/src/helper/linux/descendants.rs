//! The processes that the helper answers for: its descendants, which cannot leave, since orphans come to it.

use std::collections::BTreeMap;
use std::fs;

use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

pub(crate) fn has_children() -> bool {
    process::waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT)
        .is_ok()
}

pub(super) fn members() -> Vec<Pid> {
    let me = process::getpid();
    if me.is_init() {
        return visible().filter(|pid| *pid != me).collect();
    }
    let (mut children, mut found, mut parents) = (by_parent(), Vec::new(), vec![me]);
    while let Some(parent) = parents.pop() {
        let theirs = children.remove(&parent.as_raw_pid()).unwrap_or_default();
        found.extend(&theirs);
        parents.extend(theirs);
    }
    found
}

pub(super) fn kill_all() {
    if process::getpid().is_init() {
        // Group 1 means every process in sight, which only for a PID 1 is its own descendants.
        let _ = process::kill_process_group(Pid::INIT, Signal::KILL);
    } else {
        for pid in members() {
            let _ = process::kill_process(pid, Signal::KILL);
        }
    }
}

/// Kills the descendants a generation at a time, until none is left.
/// A child's id is not reused before it is waited for.
pub(super) fn end() {
    while has_children() {
        let mut children = by_parent().remove(&process::getpid().as_raw_pid()).unwrap_or_default();
        children.retain(|child| process::kill_process(*child, Signal::KILL).is_ok());
        if children.is_empty() {
            return;
        }
        for child in children {
            let _ = retry_on_intr(|| process::waitpid(Some(child), WaitOptions::empty()));
        }
    }
}

fn visible() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

fn by_parent() -> BTreeMap<i32, Vec<Pid>> {
    let parent_of = |pid: Pid| {
        // A process chooses its own name, which ends at the last bracket.
        let status = fs::read(format!("/proc/{pid}/stat")).ok()?;
        String::from_utf8_lossy(&status).rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()
    };
    let mut children = BTreeMap::<i32, Vec<Pid>>::new();
    for (pid, parent) in visible().filter_map(|pid| Some((pid, parent_of(pid)?))) {
        children.entry(parent).or_default().push(pid);
    }
    children
}
