//! The user's and the project's subagents and skills, copied before any node runs. No node can change what a
//! later one is told by them.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use hobble_broker::{Machine, Scope};
use hobble_policy::create_private_dir;
use hobble_sandbox::{Content, Mount, Use};
use sha2::{Digest, Sha256};

use super::CLAUDE;
use crate::cli::visible::VisibleParts;
use crate::cli::{files_under, lists, read_only};

pub(super) const AT: &str = "/run/hobble/kit";
pub(super) const NAME: &str = "hobble";
const USERS_SUBAGENTS: &str = "agents/1";
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_BYTES: u64 = 64 << 20;
/// No hooks, servers or permissions: those would act without being judged.
const SUBAGENT_KEYS: &str = "description disallowedTools effort maxTurns model name tools";

/// The subagents and skills, in a folder that is named by the SHA-256 of what it holds.
pub struct Plugin {
    folder: PathBuf,
    digest: String,
}

impl Plugin {
    /// Takes the one in `parent` if an earlier process of this run made it. Also names what was left out.
    pub fn stage(machine: &Machine, workspace: &Path, parent: &Path) -> io::Result<(Self, Vec<String>)> {
        let mut left_out = Vec::new();
        if !parent.is_dir() {
            let draft = parent.with_extension("draft");
            let _ = fs::remove_dir_all(&draft);
            left_out = copy(machine, workspace, &draft.join("new"))?;
            fs::rename(draft.join("new"), draft.join(digest(&draft.join("new"))?))?;
            fs::rename(draft, parent)?;
        }
        let entry = fs::read_dir(parent)?.next().ok_or(io::ErrorKind::NotFound)??;
        let digest = entry.file_name().to_string_lossy().into_owned();
        Ok((Self { folder: entry.path().canonicalize()?, digest }, left_out))
    }

    /// The user's own subagents, each with its tools. One that the project replaces is not among them.
    pub fn users_subagents(machine: &Machine, workspace: &Path) -> io::Result<BTreeMap<String, Vec<String>>> {
        let mut found = BTreeMap::new();
        for (at, source) in find(machine, workspace)?.0 {
            if !at.starts_with("agents") || source.metadata()?.len() > MAX_FILE_BYTES {
                continue;
            }
            let Some((name, text)) = subagent(&String::from_utf8_lossy(&fs::read(source)?)) else { continue };
            let tools = front_matter(&text).0.remove("tools").unwrap_or_default();
            let tools =
                tools.split([',', '\n']).map(|tool| tool.trim_matches([' ', '-', '[', ']', '"', '\'']));
            match at.starts_with(USERS_SUBAGENTS) {
                true => {
                    found.insert(name, tools.filter(|tool| !tool.is_empty()).map(str::to_owned).collect())
                }
                false => found.remove(&name),
            };
        }
        Ok(found)
    }

    pub fn is_empty(&self) -> bool {
        self.summary().is_none()
    }

    pub fn summary(&self) -> Option<String> {
        let count = |kind: &str| fs::read_dir(self.folder.join(kind)).map_or(0, Iterator::count);
        let (agents, skills, digest) = (count("agents"), count("skills"), &self.digest);
        (agents + skills > 0).then(|| {
            format!("subagents: {agents}, skills: {skills}, read-only and pinned as sha256:{digest}")
        })
    }

    /// Whether it has this subagent. The CLI would ignore a name that it does not know.
    pub fn has_subagent(&self, name: &str) -> bool {
        is_name(name) && self.folder.join(format!("agents/{name}.md")).is_file()
    }

    /// Shares the folder with a node, so that commands can run a skill's scripts, and file tools read its pages.
    pub fn share(&self, scope: &mut Scope) {
        scope.for_commands.push(read_only(AT, &self.folder, Use::Anything));
        scope.cli_paths.read.push(AT.into());
    }

    pub(super) fn for_the_cli(&self) -> io::Result<Mount> {
        if digest(&self.folder)? != self.digest {
            let folder = self.folder.display();
            let why = format!("the subagents and skills in {folder} were changed after the run began");
            return Err(io::Error::other(why));
        }
        Ok(read_only(AT, &self.folder, Use::DataOnly))
    }

    /// The model reads a skill as a file. The CLI's own tool for that would run the skill's hooks.
    pub(crate) fn list_of_skills(&self) -> io::Result<String> {
        let mut list = String::new();
        let files = files_under(&self.folder)?;
        for page in files.iter().filter(|name| name.iter().count() == 3 && name.ends_with("SKILL.md")) {
            let text = String::from_utf8_lossy(&fs::read(self.folder.join(page))?).into_owned();
            let (head, _) = front_matter(&text);
            if head.get("disable-model-invocation").is_none_or(|value| value.trim() != "true") {
                let words = head.get("description").into_iter().flat_map(|text| text.split_whitespace());
                let _ = writeln!(list, "- {AT}/{}: {}", page.display(), Vec::from_iter(words).join(" "));
            }
        }
        let heading = "\n# Skills\nWhere one of these fits the task, read its file and follow it.\n";
        Ok(if list.is_empty() { list } else { format!("{heading}{list}") })
    }
}

fn copy(machine: &Machine, workspace: &Path, to: &Path) -> io::Result<Vec<String>> {
    let put = |name: &Path, bytes: &[u8], mode: u32| {
        to.join(name).parent().map(create_private_dir).transpose()?;
        fs::write(to.join(name), bytes)?;
        fs::set_permissions(to.join(name), fs::Permissions::from_mode(mode & 0o100 | 0o600))
    };
    put(".claude-plugin/plugin.json".as_ref(), format!(r#"{{"name": "{NAME}"}}"#).as_bytes(), 0)?;
    let (files, mut left_out) = find(machine, workspace)?;
    let mut total = 0;
    for (name, source) in files {
        let metadata = source.metadata()?;
        if metadata.len() > MAX_FILE_BYTES || total + metadata.len() > MAX_BYTES {
            left_out.push(format!("{} (too large)", source.display()));
        } else if name.starts_with("skills") {
            total += metadata.len();
            put(&name, &fs::read(source)?, metadata.permissions().mode())?;
        } else if let Some((name, text)) = subagent(&String::from_utf8_lossy(&fs::read(source)?)) {
            total += metadata.len();
            put(format!("agents/{name}.md").as_ref(), text.as_bytes(), 0)?;
        }
    }
    Ok(left_out)
}

type Sources = BTreeMap<PathBuf, PathBuf>;

/// Of two with one name, the user's skill and the project's subagent count, as they do for the CLI.
fn find(machine: &Machine, workspace: &Path) -> io::Result<(Sources, Vec<String>)> {
    let own = super::personal::folder(machine);
    let project = workspace.join(".claude");
    let (shared, projects_shared) = (machine.places.home.join(".agents"), workspace.join(".agents"));
    let folders = [
        (&projects_shared, "skills", "skills"),
        (&shared, "skills", "skills"),
        (&own, "agents", USERS_SUBAGENTS),
        (&project, "agents", "agents/2"),
        (&project, "skills", "skills"),
        (&own, "skills", "skills"),
    ];
    if !folders.iter().any(|(owner, kind, _)| owner.join(kind).exists()) {
        return Ok(Default::default());
    }
    let mut shown = VisibleParts::open(&CLAUDE, machine, &own, workspace)?;
    for (owner, kind, at) in folders {
        let is_projects = [&project, &projects_shared].contains(&owner);
        if shown.source(&owner.join(kind), is_projects).is_some() {
            shown.show_each(&owner.join(kind), at.as_ref(), is_projects, 1)?;
        }
    }
    let mut files = Sources::new();
    for Mount { at, content } in shown.read_only(Use::DataOnly) {
        match content {
            Content::Host { source, .. } if source.is_dir() => {
                files.extend(files_under(&source)?.iter().map(|name| (at.join(name), source.join(name))));
            }
            Content::Host { source, .. } => drop(files.insert(at, source)),
            _ => files.retain(|name, _| !name.starts_with(&at)),
        }
    }
    Ok((files, shown.left_out))
}

/// Its name, and its file with only the keys that say how the model is to work.
fn subagent(text: &str) -> Option<(String, String)> {
    let (mut head, body) = front_matter(text);
    head.retain(|key, _| lists(SUBAGENT_KEYS, key));
    let name = head.get("name")?.trim().trim_matches(['"', '\'']);
    let kept = head.iter().map(|(key, value)| format!("{key}:{value}\n"));
    is_name(name).then(|| (name.to_owned(), format!("---\n{}---\n{body}", kept.collect::<String>())))
}

fn is_name(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "-_. ".contains(c))
}

/// Each key's value as it is written, with the lines that continue it; and the text below.
fn front_matter(text: &str) -> (BTreeMap<String, String>, String) {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let mut lines = text.lines();
    let mut keys: Vec<(String, String)> = Vec::new();
    if lines.next().is_some_and(|first| first.trim() == "---") {
        for line in lines.by_ref().take_while(|line| line.trim_end() != "---") {
            if !line.starts_with([' ', '\t']) && !line.starts_with("- ") {
                keys.extend(
                    line.split_once(':').map(|(key, value)| (key.trim().to_owned(), value.to_owned())),
                );
            } else if let Some((_, value)) = keys.last_mut() {
                let _ = write!(value, "\n{line}");
            }
        }
    }
    (keys.into_iter().collect(), Vec::from_iter(lines).join("\n"))
}

fn digest(folder: &Path) -> io::Result<String> {
    let mut all = Sha256::new();
    for name in files_under(folder)? {
        all.update(Sha256::digest(name.as_os_str().as_encoded_bytes()));
        all.update(Sha256::digest(fs::read(folder.join(name))?));
    }
    Ok(hex::encode(all.finalize()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subagent_keeps_its_tools_and_loses_its_hooks() {
        let file = "---\nname: 'rev'\nhooks:\n  Stop: [x]\ntools:\n- Read\n  - Grep\npermissionMode: auto\n---\nReview.\n";
        let staged =
            ("rev".to_owned(), "---\nname: 'rev'\ntools:\n- Read\n  - Grep\n---\nReview.".to_owned());
        assert_eq!(subagent(file), Some(staged.clone()));
        assert_eq!(subagent(&format!("\u{feff}{}", file.replace('\n', "\r\n"))), Some(staged));
        assert_eq!([subagent("---\nname: ../x\n---\n"), subagent("# Notes\nname: x")], [None, None]);
    }
}
