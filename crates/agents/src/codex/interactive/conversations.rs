//! Where an interactive Codex keeps its conversations: in hobble's folder, for each project. A conversation
//! remembers that it ran without Codex's own sandbox, and would go on so if it were resumed outside hobble.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use hobble_broker::Machine;
use hobble_policy::{Move, create_private_dir};
use hobble_sandbox::Mount;
use serde_json::Value;

use crate::OnTask;
use crate::cli::turns::HasEnded;
use crate::cli::{lists, read_message, readable_files_under, text_at, writable};
use crate::codex::conversation::RESUMABLE;

const SESSIONS: &str = "sessions";
const FOLDERS: [&str; 3] = [SESSIONS, "archived_sessions", "thread-writer-locks"];
const FILES: [&str; 2] = ["history.jsonl", "session_index.jsonl"];
/// Where a line of a transcript has the conversation's settings, and those of them that name its folders.
const SETTINGS: [&str; 2] = ["/payload", "/payload/thread_settings"];
const FOLDER_SETTINGS: [&str; 2] = ["cwd", "runtime_workspace_roots"];
/// The events of a transcript that end a turn.
const TURN_ENDS: [&str; 3] = ["task_complete", "turn_aborted", "turn_complete"];

#[derive(Clone)]
pub(super) struct Conversations {
    folder: PathBuf,
    /// Holds the transcripts. A task has one of its own.
    sessions: PathBuf,
}

impl Conversations {
    pub(super) fn open(machine: &Machine, workspace: &Path) -> io::Result<Self> {
        let project = workspace.strip_prefix("/").map_err(io::Error::other)?;
        let folder = machine.places.conversations().join(project).join(".codex");
        FOLDERS.iter().try_for_each(|name| create_private_dir(&folder.join(name)))?;
        FILES.iter().try_for_each(|name| {
            File::options().append(true).create(true).open(folder.join(name)).map(drop)
        })?;
        let folder = folder.canonicalize()?;
        Ok(Self { sessions: folder.join(SESSIONS), folder })
    }

    /// Those that Codex sees, and its arguments `passed`, which take up a task's conversation if there is one.
    pub(super) fn for_task(
        &self,
        task: Option<&mut OnTask>,
        passed: Vec<String>,
    ) -> io::Result<(Self, Vec<String>)> {
        let Some(task) = task else { return Ok((self.clone(), passed)) };
        let resumed = task.conversation.find(RESUMABLE)?.and_then(|(id, _)| resuming(&passed, &id));
        task.briefing.take_if(|_| resumed.is_some());
        Ok((Self { sessions: task.conversation.folder.clone(), ..self.clone() }, resumed.unwrap_or(passed)))
    }

    pub(super) fn mounts(&self, home: &Path) -> impl Iterator<Item = Mount> {
        let source = |name| if name == SESSIONS { self.sessions.clone() } else { self.folder.join(name) };
        FOLDERS.into_iter().chain(FILES).map(move |name| writable(home.join(name), source(name)))
    }

    /// For a turn that begins now. `transcript` is a path in `home`, as Codex sees it.
    pub(super) fn end_of_turn(&self, home: &Path, transcript: Option<&Path>) -> HasEnded {
        let inside = transcript.and_then(|path| path.strip_prefix(home.join(SESSIONS)).ok());
        let Some(file) = inside.map(|inside| self.sessions.join(inside)) else {
            return Box::new(|| false);
        };
        let mut read = file.metadata().map_or(0, |found| found.len());
        Box::new(move || has_end_of_turn(&file, &mut read).unwrap_or(false))
    }

    /// Codex offers only the conversations that were held in its present folder, so those from the project's
    /// `earlier` places are given this one.
    pub(super) fn follow(&self, workspace: &Path, earlier: &[PathBuf]) -> io::Result<()> {
        let sessions = &self.sessions;
        for file in readable_files_under(sessions)?.into_iter().map(|name| sessions.join(name)) {
            let Some(old) = earlier.iter().find(|old| is_of(&file, old) && !is_of(&file, workspace)) else {
                continue;
            };
            if file.canonicalize()? != file {
                continue;
            }
            let moved = Move { from: old.clone(), to: workspace.to_owned() };
            let mut copy = tempfile::NamedTempFile::new_in(&self.folder)?;
            for line in BufReader::new(File::open(&file)?).split(b'\n') {
                let line = line?;
                copy.write_all(&[with_moved_folder(&line, &moved).unwrap_or(line), vec![b'\n']].concat())?;
            }
            copy.as_file().set_modified(file.metadata()?.modified()?)?;
            copy.as_file().sync_all()?;
            copy.persist(&file)?;
        }
        Ok(())
    }

    /// Copies the project's conversations from the user's own folder, so that they can go on here. A copy
    /// that has gone on here is left as it is.
    pub(super) fn bring_in(&self, own: &Path, workspace: &Path) -> io::Result<()> {
        let (own, here) = (own.join(SESSIONS), &self.sessions);
        for name in readable_files_under(&own)? {
            let (original, copy) = (own.join(&name), here.join(name));
            if is_behind(&copy, &original)? && is_of(&original, workspace) {
                copy.parent().map(create_private_dir).transpose()?;
                fs::copy(&original, &copy)?;
                File::open(copy)?.set_modified(original.metadata()?.modified()?)?;
            }
        }
        Ok(())
    }
}

/// The arguments with `resume ID` before the prompt. `None` if the user has chosen what to take up. Each option is one
/// word, and goes before `resume`, which knows only some of them.
fn resuming(passed: &[String], id: &str) -> Option<Vec<String>> {
    let (words, rest) = passed.split_at(passed.iter().position(|word| word == "--").unwrap_or(passed.len()));
    let is_option = |word: &String| word.starts_with('-') && word != "-";
    let exec = words.iter().position(|word| !is_option(word));
    let exec = exec.filter(|at| words.get(*at).is_some_and(|word| lists("e exec", word)));
    let (command, words) = words.split_at(exec.map_or(0, |at| at + 1));
    let (options, prompt): (Vec<_>, Vec<_>) = words.iter().cloned().partition(is_option);
    if prompt.first().is_some_and(|word| lists("fork resume review", word)) {
        return None;
    }
    Some([command, &options, &["resume".to_owned(), id.to_owned()], &prompt, rest].concat())
}

/// Looks at the whole lines after the first `read` bytes, and counts them as read.
fn has_end_of_turn(transcript: &Path, read: &mut u64) -> io::Result<bool> {
    if transcript.canonicalize()? != transcript || !transcript.is_file() {
        return Ok(false);
    }
    let (mut file, mut line) = (BufReader::new(File::open(transcript)?), Vec::new());
    file.seek(SeekFrom::Start(*read))?;
    while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        *read += line.len() as u64;
        let item: Value = serde_json::from_slice(&std::mem::take(&mut line)).unwrap_or_default();
        if text_at(&item, "/type") == "event_msg" && TURN_ENDS.contains(&text_at(&item, "/payload/type")) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// `None` for a line of a transcript that names no folder which has moved.
fn with_moved_folder(line: &[u8], moved: &Move) -> Option<Vec<u8>> {
    let mut item: Value = serde_json::from_slice(line).ok()?;
    let mut has_moved = false;
    for (within, name) in SETTINGS.into_iter().flat_map(|within| FOLDER_SETTINGS.map(|name| (within, name))) {
        let folders = match item.pointer_mut(&format!("{within}/{name}")) {
            Some(Value::Array(folders)) => folders.as_mut_slice(),
            Some(folder) => std::slice::from_mut(folder),
            None => continue,
        };
        for folder in folders {
            if let Some(new) = folder.as_str().and_then(|old| moved.of(old.as_ref())) {
                (*folder, has_moved) = (new.to_string_lossy().into(), true);
            }
        }
    }
    serde_json::to_vec(&item).ok().filter(|_| has_moved)
}

fn is_behind(copy: &Path, original: &Path) -> io::Result<bool> {
    let Ok(found) = copy.metadata() else { return Ok(true) };
    Ok(found.len() < original.metadata()?.len() && fs::read(original)?.starts_with(&fs::read(copy)?))
}

fn is_of(conversation: &Path, workspace: &Path) -> bool {
    let head = File::open(conversation).and_then(|file| read_message::<Value>(&mut BufReader::new(file)));
    Path::new(text_at(&head.ok().flatten().unwrap_or_default(), "/payload/cwd")).starts_with(workspace)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tasks_conversation_is_resumed_unless_the_user_has_chosen() {
        for (passed, expected) in [
            ("", Some("resume ID")),
            ("go --model=x", Some("--model=x resume ID go")),
            ("--model=x exec - --json", Some("--model=x exec --json resume ID -")),
            ("exec -- resume", Some("exec resume ID -- resume")),
            ("resume --last", None),
            ("exec --json review", None),
        ] {
            let args = resuming(&shlex::split(passed).unwrap(), "ID");
            assert_eq!(args.map(|args| args.join(" ")).as_deref(), expected);
        }
    }
}
