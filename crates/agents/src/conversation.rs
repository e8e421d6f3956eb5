//! What a runtime remembers of one conversation: a folder of transcripts, kept with the run.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use hobble_broker::mask_json;
use hobble_policy::{Masker, create_private_dir, small_file};
use serde_json::Value;

use crate::cli::files_under;

const UUID_CHARS: usize = 36;
/// Holds the name of the transcript in which the user last spoke. They can begin several, as with `/clear`.
const CURRENT: &str = "current";

pub struct Conversation {
    pub(crate) folder: PathBuf,
    began_as: Option<PathBuf>,
}

impl Conversation {
    /// Finds the one in `folder`, or begins one. That is a copy of the one in `after`, so the original can
    /// be gone on from again.
    pub fn open(folder: &Path, after: Option<&Path>) -> io::Result<Self> {
        if let Some(original) = after.filter(|_| !folder.is_dir()) {
            let draft = folder.with_extension("draft");
            create_private_dir(&draft)?;
            for name in files_under(original)? {
                draft.join(&name).parent().map(create_private_dir).transpose()?;
                fs::copy(original.join(&name), draft.join(name))?;
            }
            fs::rename(draft, folder)?;
        }
        create_private_dir(folder)?;
        Ok(Self { folder: folder.canonicalize()?, began_as: after.map(Path::to_owned) })
    }

    pub(crate) fn has_transcript(&self) -> io::Result<bool> {
        Ok(!transcripts(&self.folder)?.is_empty())
    }

    /// Whether the agent was given `prompt` here, before it was interrupted.
    pub fn has_heard(&self, prompt: &str) -> io::Result<bool> {
        let quoted = Value::from(prompt).to_string();
        let count = |folder: &Path| -> io::Result<usize> {
            transcripts(folder)?.iter().map(|file| Ok(read(file)?.matches(&quoted).count())).sum()
        };
        Ok(count(&self.folder)? > self.began_as.as_deref().map_or(Ok(0), count)?)
    }

    /// For when a prompt held a secret. What tools return is masked before a runtime sees it.
    pub fn mask(&self, masker: &Masker) -> io::Result<()> {
        for file in transcripts(&self.folder)? {
            let mut masked = String::new();
            for mut line in read(&file)?.lines().filter_map(|line| line.parse::<Value>().ok()) {
                mask_json(masker, &mut line);
                masked.push_str(&format!("{line}\n"));
            }
            fs::write(file.with_extension("draft"), masked)?;
            fs::rename(file.with_extension("draft"), file)?;
        }
        Ok(())
    }

    /// Makes `transcript` the one to go on from.
    pub(crate) fn set_current(&self, transcript: &Path) -> io::Result<()> {
        // By a rename, since a CLI can write in this folder.
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(transcript.file_name().unwrap_or_default().as_encoded_bytes())?;
        Ok(draft.persist(self.folder.join(CURRENT)).map(drop)?)
    }

    /// The id and text of the current transcript that holds `mark`, or else of the earliest. Both CLIs end a
    /// transcript's name with its id, and a subagent's begins later. One without the mark was cut short too early
    /// to go on from.
    pub(crate) fn find(&self, mark: &str) -> io::Result<Option<(String, String)>> {
        let (mut files, current) = (transcripts(&self.folder)?, small_file(&self.folder.join(CURRENT)));
        files.sort_by_key(|file| current.as_ref().is_none_or(|name| !file.ends_with(name)));
        for file in files {
            let name = file.file_stem().unwrap_or_default().to_string_lossy();
            let id = name.len().checked_sub(UUID_CHARS).and_then(|start| name.get(start..));
            if let Some(id) = id.filter(|id| id.chars().all(|c| c.is_ascii_hexdigit() || c == '-'))
                && let text = read(&file)?
                && text.contains(mark)
            {
                return Ok(Some((id.to_owned(), text)));
            }
        }
        Ok(None)
    }
}

fn transcripts(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let names = files_under(folder)?.into_iter();
    Ok(names
        .filter(|name| name.extension() == Some("jsonl".as_ref()))
        .map(|name| folder.join(name))
        .collect())
}

/// Reads a transcript leniently, since a kill can cut a character in two.
pub(crate) fn read(file: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(file)?).into_owned())
}
