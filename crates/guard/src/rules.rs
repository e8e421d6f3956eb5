//! Every rule: its stable id, its outcome and its wording.

use hobble_policy::Grant;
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
    /// Whether the effect changes something on another computer.
    pub is_remote: bool,
    /// `what` says it all, and no target follows it.
    pub stands_alone: bool,
    /// The standing grant that answers its question.
    pub ahead: Option<&'static Grant>,
}

const fn rule(id: &'static str, outcome: Outcome, what: &'static str, undo: &'static str) -> Rule {
    Rule {
        id,
        outcome,
        what,
        undo,
        instead: None,
        writes: false,
        is_remote: false,
        stands_alone: false,
        ahead: None,
    }
}

impl Rule {
    const fn writes(self) -> Self {
        Self { writes: true, ..self }
    }

    const fn remote(self) -> Self {
        Self { is_remote: true, ..self }
    }

    const fn alone(self) -> Self {
        Self { stands_alone: true, ..self }
    }

    const fn ahead(self, grant: &'static Grant) -> Self {
        Self { ahead: Some(grant), ..self }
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
const USE_INSTALLED: &str = "Use what is already installed.";

macro_rules! rules {
    ($($name:ident = $rule:expr;)*) => {
        $(pub(crate) static $name: Rule = $rule;)*
        #[cfg(test)]
        pub(crate) static ALL: &[&Rule] = &[$(&$name),*];
    };
}

rules! {
    NOTHING = rule("none", Allow, "touch no file", UNCHANGED).alone();
    READ = rule("fs.read", Allow, "look at files", UNCHANGED);
    SCRATCH = rule("fs.scratch", Allow, "change temporary files", UNCHANGED);
    FETCH = rule("net.read", Allow, "read from the network", UNCHANGED);
    SEARCH = rule("net.search", Allow, "search the web", UNCHANGED).alone();
    SUBAGENT = rule("tool.subagent", Allow, "start a helper, each of whose calls is judged", UNCHANGED).alone();
    WRITE = rule("fs.write", Allow, "change files in the project", HELD).writes();
    WRITE_GRANTED = rule("fs.write-granted", Allow, "change files in a folder that was opened for writing", FINAL);
    RECORD = rule("git.record", Allow, "update the project's version history", "No work is lost.").writes();

    DELETE = rule("fs.delete", Snapshot, "delete files in the project", HELD).writes();
    DISCARD = rule("fs.discard", Snapshot, "overwrite work in the project", HELD).writes();
    CHANGE_REF = rule("git.change-ref", Snapshot, "make, move or delete a branch, a tag, a stash or another ref", HELD).writes();
    UNSEEN = rule("run.unseen", Snapshot, "run code in the sandbox", HELD).writes();

    UNSANDBOXED = rule("run.unsandboxed", Confirm, "run code that hobble cannot see into, with no sandbox", HELD_IN_PART).writes();
    RUN_UNRESOLVED = rule("run.unresolved", Confirm, "run a command that is known only once it starts", HELD_IN_PART).writes().instead(SPELL_IT_OUT);
    CHANGE_UNRESOLVED = rule("fs.unresolved", Confirm, "change or delete files that are known only once it starts", HELD_IN_PART).writes().instead(SPELL_IT_OUT);
    READ_UNRESOLVED = rule("fs.read-unresolved", Confirm, "read files that are known only once it starts, with no sandbox", KEPT).instead(SPELL_IT_OUT);
    UNPARSED = rule("shell.unparsed", Confirm, "run a command that hobble cannot make sense of", HELD_IN_PART).writes().instead("Check the quotes and brackets, or write it more simply.");
    UNKNOWN_TOOL = rule("tool.unknown", Confirm, "use a tool that hobble does not know", HELD_IN_PART).writes();
    WIPE = rule("fs.wipe", Confirm, "delete the whole project", "Only part of it may come back.").writes().instead("Name the files that should go.");
    NOT_HELD = rule("fs.not-held", Confirm, "delete or overwrite files that no restore point holds", FINAL).writes();
    CHANGE_PROTECTED = rule("fs.trigger", Confirm, "change settings that other programs act on unasked, outside the sandbox", "What those programs then do cannot be undone.").writes();
    READ_SECRET = rule("secret.read", Confirm, "read a secret file of the project", KEPT).instead("Read an example file, or the code that uses the settings.");
    CHANGE_SECRET = rule("secret.write", Confirm, "read, change or delete a secret file of the project", "Restore points hold no secrets, so hobble cannot undo it.").writes().instead(LEAVE_IT);
    SECRET_VARIABLE = rule("secret.variable", Confirm, "show or send a setting that is named like a secret", KEPT);
    LOSE_HISTORY = rule("git.lose-history", Confirm, "remove or rewrite saved versions of the project", "A restore point can take it back, unless the repository is kept outside the project.").writes();
    INSTALL = rule("package.install", Confirm, "download and install the software that the project lists, which may run its own setup", HELD_IN_PART).writes().instead(USE_INSTALLED).ahead(&Grant::Install);
    ADD_PACKAGE = rule("package.add", Confirm, "add, update or remove software, which may run its own setup", HELD_IN_PART).writes().instead(USE_INSTALLED).ahead(&Grant::AddPackages);
    INSTALL_OUTSIDE = rule("package.global", Confirm, "install or remove software outside the project", FINAL).writes().instead(USE_INSTALLED);
    PUSH_BRANCH = rule("git.push-branch", Confirm, "send a branch of work to the online copy of the project, leaving its main branch alone", FINAL).writes().remote().instead(LEAVE_IT).ahead(&Grant::Push);
    PULL_REQUEST = rule("git.pull-request", Confirm, "propose a change online, where others can see it", FINAL).writes().remote().instead(LEAVE_IT).ahead(&Grant::Push);
    MCP = rule("tool.mcp", Confirm, "use a connected tool, whose effects hobble cannot see", HELD_IN_PART).writes();
    SECRET_IN_SOURCE = rule("secret.in-source", Confirm, "write a secret into a file of the project, which may later be shared", HELD).writes().instead("Read it from a variable when the program runs.");
    CAREFUL = rule("level.careful", Confirm, "run a command or change a file, which you chose to be asked about", HELD_IN_PART);
    USER_ASK = rule("user.ask", Confirm, "run a command that the settings say to ask about", HELD_IN_PART);
    SEND = rule("net.write", Confirm, "send data to another computer", FINAL).writes().remote().instead(LEAVE_IT);
    FORCE_PUSH = rule("git.force-push", Confirm, "overwrite or delete work in the online copy of the project", FINAL).writes().remote().instead(LEAVE_IT);
    DEPLOY = rule("deploy", Confirm, "publish, or act on a live service", FINAL).writes().remote().instead(LEAVE_IT);
    DATABASE = rule("database", Confirm, "read or change a database", FINAL).writes().instead(LEAVE_IT);
    QUERY = rule("database.query", Confirm, "query a database on this machine", FINAL).writes().instead(LEAVE_IT);
    CONTAINERS = rule("containers", Confirm, "control containers, which can reach the whole machine", FINAL).writes().instead(LEAVE_IT);
    SYSTEM = rule("system", Confirm, "change how this machine runs", FINAL).writes().instead(LEAVE_IT);
    STOP_PROGRAMS = rule("system.stop-programs", Confirm, "stop every running program that matches, whoever started it", "Their unsaved work is lost.").instead("Stop only what you started, by its process id.");
    UNCHECKED_AGENT = rule("run.unchecked-agent", Confirm, "start another AI agent with its safety checks turned off", HELD_IN_PART).writes().instead("Do the work yourself.");

    WRITE_OUTSIDE = rule("fs.write-outside", Deny, "change or delete files outside the project", FINAL).instead("Work inside the project, or in /tmp.");
    READ_ONLY = rule("fs.read-only", Deny, "change something during work that may only look", HELD).instead("Describe the change in your answer.");
    PRIVATE = rule("fs.private", Deny, "touch hobble's own files or the agent's login", FINAL).instead("Do without them.");
    BAD_PATH = rule("fs.bad-path", Deny, "use a path that is not absolute, or whose links never end", FINAL).instead("Give the file's real, absolute path.");
    CREDENTIAL = rule("credential.read", Deny, "read a login or a key", KEPT).instead("Do without it, or ask the user.");
    CREDENTIAL_FOLDER = rule("credential.search", Deny, "read through a folder where logins and keys are kept", KEPT).instead("Name a narrower folder.");
    PROCESS = rule("credential.process", Deny, "look inside a running program, where logins can be found", KEPT).instead("Do without it.");
    PRIVILEGE = rule("run.privileged", Deny, "act as the machine's administrator", FINAL).instead("Run it as the current user, or leave it to them.");
    RUN_DOWNLOAD = rule("run.download", Deny, "run code straight from the network", HELD_IN_PART).instead("Use a package manager, or leave it to the user.");
    RUN_DISGUISED = rule("run.disguised", Deny, "run code that is encoded or disguised", HELD_IN_PART).instead("Write the command in plain text.");
    BASH_ONLY = rule("shell.bash-only", Deny, "give `sh` syntax of bash's, which means something else there", HELD_IN_PART).instead("Run it with `bash -c`.");
    PAST_LIMIT = rule("shell.limit", Deny, "run a command that is too large to check", HELD_IN_PART).instead("Split it into smaller commands.");
    SEND_SECRET = rule("secret.send", Deny, "send a secret to another computer", FINAL).instead("Leave the secret out, or leave this step to the user.");
    BAD_ADDRESS = rule("net.bad-address", Deny, "fetch something that is not a web page", UNCHANGED).instead("Give an address that starts with https://.");
    BAD_PATCH = rule("tool.bad-patch", Deny, "apply a patch whose files hobble cannot make out", HELD_IN_PART).instead("Name each file on a `*** Update File:` line.");
    UNKNOWN_RUNNER = rule("tool.starts-processes", Deny, "start programs through a tool that hobble cannot follow", HELD_IN_PART).instead("Use the shell tool.");
    USER_DENY = rule("user.deny", Deny, "run a command that the settings forbid", HELD_IN_PART).instead(LEAVE_IT);
    NOT_LISTED = rule("tool.not-allowed", Deny, "use something that this step's allowed_tools leaves out", "Nothing was run.");
}
