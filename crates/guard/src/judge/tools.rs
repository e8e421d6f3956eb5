//! Every tool but the shell.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hobble_policy::{Grant, Level};

use super::Judge;
use crate::effect::Touch;
use crate::programs::urls::is_address;
use crate::rules::{self, Rule};
use crate::verdict::{Finding, Verdict};
use crate::{paths, shell};

const PATCH_HEADS: [(&str, Touch); 4] = [
    ("Add File:", Touch::Write),
    ("Update File:", Touch::Write),
    ("Move to:", Touch::Write),
    ("Delete File:", Touch::Delete),
];

impl Judge<'_> {
    pub(crate) fn read_tool(mut self, tool: &str, path: &Path) -> Verdict {
        let real = self.file(tool, Touch::Read, path);
        self.verdict(real.as_deref())
    }

    pub(crate) fn write_tool(mut self, tool: &str, path: &Path, content: &str) -> Verdict {
        let real = self.file(tool, Touch::Write, path);
        self.changed_by_tool(content);
        self.verdict(real.as_deref())
    }

    /// A patch in Codex's format. A line that only looks like a file's head is judged as one too.
    pub(crate) fn patch(mut self, tool: &str, text: &str, cwd: &Path) -> Verdict {
        let (mut updated, mut files) = (None, BTreeSet::new());
        for line in text.lines().filter_map(|line| line.trim().strip_prefix("*** ")) {
            let head =
                PATCH_HEADS.iter().find_map(|(head, touch)| Some((*head, *touch, line.strip_prefix(head)?)));
            match head {
                Some((head, touch, name)) => {
                    let path = cwd.join(name.trim());
                    files.extend(self.file(tool, touch, &path));
                    files.insert(paths::tidy(&path));
                    if let Some(old) = updated.replace(path).filter(|_| head == "Move to:") {
                        self.file(tool, Touch::Delete, &old);
                    }
                }
                None if ["Begin Patch", "End Patch", "End of File"].contains(&line) => {}
                None => self.find(&rules::BAD_PATCH, shell::shown(line), None),
            }
        }
        if updated.is_none() {
            self.find(&rules::BAD_PATCH, "it names none".into(), None);
        }
        self.wipe_by_parts();
        let added: Vec<&str> = text.lines().filter_map(|line| line.strip_prefix('+')).collect();
        self.changed_by_tool(&added.join("\n"));
        self.verdict(None).of_files(files)
    }

    pub(crate) fn fetch(mut self, tool: &str, url: &str) -> Verdict {
        let rule = if is_address(&url.to_ascii_lowercase()) { &rules::FETCH } else { &rules::BAD_ADDRESS };
        self.find(rule, shell::shown(url), None);
        self.sends(tool, &percent_encoding::percent_decode_str(url).decode_utf8_lossy());
        self.finish_tool(tool)
    }

    /// `tool` is `mcp__SERVER__TOOL`.
    pub(crate) fn mcp(mut self, tool: &str, input: &str) -> Verdict {
        let name = tool.strip_prefix("mcp__").unwrap_or(tool).replacen("__", "/", 1);
        let grant = format!("mcp {name}").parse::<Grant>().ok();
        self.findings.push(Finding { grant, ..Finding::new(&rules::MCP, name) });
        self.sends(tool, input);
        self.finish_tool(tool)
    }

    /// `outgoing` is what the tool may send from this machine.
    pub(crate) fn other_tool(mut self, tool: &str, rule: &'static Rule, outgoing: &str) -> Verdict {
        self.find(rule, tool.into(), None);
        self.sends(tool, outgoing);
        self.finish_tool(tool)
    }

    fn finish_tool(mut self, tool: &str) -> Verdict {
        if !self.policy.tools.offers(tool) {
            self.not_listed(tool);
        }
        self.verdict(None)
    }

    fn file(&mut self, tool: &str, touch: Touch, path: &Path) -> Option<PathBuf> {
        let Some(real) = paths::resolve(path, self.facts) else {
            self.find_path(&rules::BAD_PATH, path);
            return None;
        };
        // A file tool runs inside the CLI, so its own descriptors are the CLI's.
        if paths::descriptor(&real).is_some() {
            self.find_path(&rules::PROCESS, &real);
        }
        self.path(touch, &paths::tidy(path), &real);
        if let Some(decoded) = paths::decoded(path, &self.policy.workspace)
            && let Some(real) = paths::resolve(&decoded, self.facts)
        {
            self.path(touch, &paths::tidy(&decoded), &real);
        }
        if !self.policy.tools.permits_file(tool, &real, self.policy) {
            self.not_listed(&format!("{tool} on {}", real.display()));
        }
        Some(real)
    }

    fn changed_by_tool(&mut self, content: &str) {
        self.writes_text(content);
        if self.policy.terms.level == Level::Careful {
            let files: Vec<String> = self.findings.iter().map(|found| found.target.clone()).collect();
            files.into_iter().for_each(|file| self.find(&rules::CAREFUL, file, None));
        }
    }
}
