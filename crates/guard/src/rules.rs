//! Every rule: its stable id, its outcome and its wording.

use hobble_policy::Outcome::{self, Allow, Confirm, Deny, Snapshot};

#[derive(Debug)]
pub(crate) struct Rule {
    pub id: &'static str,
    pub outcome: Outcome,
    /// Completes "This will ...".
    pub what: &'static str,
    pub undo: &'static str,
    pub instead: Option<&'static str>,
    /// Whether the effect may change the workspace.
    pub writes: bool,
}

const fn rule(id: &'static str, outcome: Outcome, what: &'static str, undo: &'static str) -> Rule {
    Rule { id, outcome, what, undo, instead: None, writes: false }
}

impl Rule {
    const fn writes(self) -> Self {
        Self { writes: true, ..self }
    }

    const fn instead(self, instead: &'static str) -> Self {
        Self { instead: Some(instead), ..self }
    }
}

const UNCHANGED: &str = "Nothing in the project changes.";
const HELD: &str = "A restore point can take it back.";
const HELD_IN_PART: &str = "A restore point can take back only what it changes in the project.";
const FINAL: &str = "hobble cannot undo it.";
const KEPT: &str = "Whatever reads it can keep it, and that cannot be undone.";
const LEAVE_IT: &str = "Leave this step to the user, and say so in your answer.";
const SPELL_IT_OUT: &str = "Write the name out in the command.";

pub(crate) const NOTHING: Rule = rule("none", Allow, "touch no file", UNCHANGED);
pub(crate) const READ: Rule = rule("fs.read", Allow, "look at files", UNCHANGED);
pub(crate) const SCRATCH: Rule = rule("fs.scratch", Allow, "change temporary files", UNCHANGED);
pub(crate) const FETCH: Rule = rule("net.read", Allow, "read from the network", UNCHANGED);
pub(crate) const WRITE: Rule = rule("fs.write", Allow, "change files in the project", HELD).writes();
pub(crate) const WRITE_GRANTED: Rule =
    rule("fs.write-granted", Allow, "change files in a folder that was opened for writing", FINAL);
pub(crate) const RECORD: Rule =
    rule("git.record", Allow, "update the project's version history", "No work is lost.").writes();

pub(crate) const DELETE: Rule = rule("fs.delete", Snapshot, "delete files in the project", HELD).writes();
pub(crate) const DISCARD: Rule = rule("fs.discard", Snapshot, "overwrite work in the project", HELD).writes();
pub(crate) const UNSEEN: Rule = rule("run.unseen", Snapshot, "run code in the sandbox", HELD).writes();

pub(crate) const UNSANDBOXED: Rule =
    rule("run.unsandboxed", Confirm, "run code that hobble cannot see into, with no sandbox", HELD_IN_PART)
        .writes();
pub(crate) const RUN_UNRESOLVED: Rule =
    rule("run.unresolved", Confirm, "run a command that is known only once it starts", HELD_IN_PART)
        .writes()
        .instead(SPELL_IT_OUT);
pub(crate) const CHANGE_UNRESOLVED: Rule =
    rule("fs.unresolved", Confirm, "change or delete files that are known only once it starts", HELD_IN_PART)
        .writes()
        .instead(SPELL_IT_OUT);
pub(crate) const READ_UNRESOLVED: Rule = rule(
    "fs.read-unresolved",
    Confirm,
    "read files that are known only once it starts, with no sandbox",
    KEPT,
)
.instead(SPELL_IT_OUT);
pub(crate) const UNPARSED: Rule =
    rule("shell.unparsed", Confirm, "run a command that hobble cannot make sense of", HELD_IN_PART)
        .writes()
        .instead("Check the quotes and brackets, or write it more simply.");
pub(crate) const UNKNOWN_TOOL: Rule =
    rule("tool.unknown", Confirm, "use a tool that hobble does not know", HELD_IN_PART).writes();
pub(crate) const WIPE: Rule =
    rule("fs.wipe", Confirm, "delete the whole project", "Only part of it may come back.")
        .writes()
        .instead("Name the files that should go.");
pub(crate) const NOT_HELD: Rule =
    rule("fs.not-held", Confirm, "delete or overwrite files that no restore point holds", FINAL).writes();
pub(crate) const TRIGGER: Rule = rule(
    "fs.trigger",
    Confirm,
    "change settings that other programs act on unasked, outside the sandbox",
    "What those programs then do cannot be undone.",
)
.writes();
pub(crate) const READ_SECRET: Rule = rule("secret.read", Confirm, "read a secret file of the project", KEPT)
    .instead("Read an example file, or the code that uses the settings.");
pub(crate) const CHANGE_SECRET: Rule = rule(
    "secret.write",
    Confirm,
    "read, change or delete a secret file of the project",
    "Restore points hold no secrets, so hobble cannot undo it.",
)
.writes()
.instead(LEAVE_IT);
pub(crate) const SECRET_VARIABLE: Rule =
    rule("secret.variable", Confirm, "show or send a setting that is named like a secret", KEPT);
pub(crate) const LOSE_HISTORY: Rule =
    rule("git.lose-history", Confirm, "remove or rewrite saved versions of the project", FINAL).writes();
pub(crate) const INSTALL: Rule =
    rule("package.install", Confirm, "install or remove software, which may run its own setup", HELD_IN_PART)
        .writes()
        .instead("Use what is already installed.");
pub(crate) const SEND: Rule =
    rule("net.write", Confirm, "send data to another computer", FINAL).writes().instead(LEAVE_IT);
pub(crate) const FORCE_PUSH: Rule =
    rule("git.force-push", Confirm, "overwrite or delete work in the online copy of the project", FINAL)
        .writes()
        .instead(LEAVE_IT);
pub(crate) const DEPLOY: Rule =
    rule("deploy", Confirm, "publish, or act on a live service", FINAL).writes().instead(LEAVE_IT);
pub(crate) const DATABASE: Rule =
    rule("database", Confirm, "read or change a database", FINAL).writes().instead(LEAVE_IT);
pub(crate) const CONTAINERS: Rule =
    rule("containers", Confirm, "control containers, which can reach the whole machine", FINAL)
        .writes()
        .instead(LEAVE_IT);
pub(crate) const SYSTEM: Rule =
    rule("system", Confirm, "change how this machine runs", FINAL).writes().instead(LEAVE_IT);

pub(crate) const WRITE_OUTSIDE: Rule =
    rule("fs.write-outside", Deny, "change or delete files outside the project", FINAL)
        .instead("Work inside the project, or in /tmp.");
pub(crate) const READ_ONLY: Rule =
    rule("fs.read-only", Deny, "change the project during a step that may only read it", HELD)
        .instead("Describe the change in your answer.");
pub(crate) const PRIVATE: Rule =
    rule("fs.private", Deny, "touch hobble's own files or the agent's login", FINAL)
        .instead("Do without them.");
pub(crate) const BAD_PATH: Rule =
    rule("fs.bad-path", Deny, "use a path that is not absolute, or whose links never end", FINAL)
        .instead("Give the file's real, absolute path.");
pub(crate) const CREDENTIAL: Rule =
    rule("credential.read", Deny, "read a login or a key", KEPT).instead("Do without it, or ask the user.");
pub(crate) const CREDENTIAL_FOLDER: Rule =
    rule("credential.search", Deny, "read through a folder where logins and keys are kept", KEPT)
        .instead("Name a narrower folder.");
pub(crate) const PROCESS: Rule =
    rule("credential.process", Deny, "look inside a running program, where logins can be found", KEPT)
        .instead("Do without it.");
pub(crate) const PRIVILEGE: Rule = rule("run.privileged", Deny, "act as the machine's administrator", FINAL)
    .instead("Run it as the current user, or leave it to them.");
pub(crate) const RUN_DOWNLOAD: Rule =
    rule("run.download", Deny, "run code straight from the network", HELD_IN_PART)
        .instead("Use a package manager, or leave it to the user.");
pub(crate) const RUN_DISGUISED: Rule =
    rule("run.disguised", Deny, "run code that is encoded or disguised", HELD_IN_PART)
        .instead("Write the command in plain text.");
pub(crate) const PAST_LIMIT: Rule =
    rule("shell.limit", Deny, "run a command that is too large to check", HELD_IN_PART)
        .instead("Split it into smaller commands.");
pub(crate) const NOT_LISTED: Rule = rule(
    "tool.not-allowed",
    Deny,
    "use something that this step's allowed_tools leaves out",
    "Nothing was run.",
);
