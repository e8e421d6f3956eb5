//! Where the CLI's conversations are kept, and which one it goes on with.

use std::io;
use std::path::PathBuf;

use hobble_policy::create_private_dir;

use super::folder::{Folder, project_name};
use crate::claude::RESUMABLE;
use crate::cli::arguments::Arguments;
use crate::cli::task::{self, OnTask};

/// With these the user chooses a conversation themselves.
const CHOOSING: [&str; 3] = ["--from-pr", "--resume", "--session-id"];

pub(super) struct Kept<'a> {
    /// Holds the transcripts, on the host.
    pub(super) folder: PathBuf,
    /// The option that takes up a task's conversation.
    pub(super) resume: Option<String>,
    pub(super) task: Option<OnTask<'a>>,
}

impl<'a> Kept<'a> {
    pub(super) fn find(folder: &Folder, arguments: &Arguments, task: Option<OnTask<'a>>) -> io::Result<Self> {
        let Some(mut task) = task else {
            return Ok(Self { folder: folder.transcripts.clone(), resume: None, task: None });
        };
        let kept = task.conversation.folder.join(project_name(task.agents_cwd));
        create_private_dir(&kept)?;
        if kept.canonicalize()? != kept {
            return Err(io::Error::other("the folder of the task's conversation is a link"));
        }
        let may_resume = folder.keeps_transcripts() && !CHOOSING.iter().any(|option| arguments.has(option));
        let earlier = if may_resume { task.conversation.find(RESUMABLE)? } else { None };
        task.briefing.take_if(|_| earlier.is_some());
        Ok(Self { folder: kept, resume: earlier.map(|(id, _)| format!("--resume={id}")), task: Some(task) })
    }
}

/// A task's conversation goes on anyway, and `--continue` would fail where there is none yet.
pub(super) fn drop_continue_on_a_task(arguments: &mut Arguments) {
    if arguments.has(task::OPTION) {
        let end = arguments.passed.iter().position(|word| word == "--").unwrap_or(arguments.passed.len());
        arguments.passed.extract_if(..end, |word| word == "-c" || word == "--continue").for_each(drop);
    }
}
