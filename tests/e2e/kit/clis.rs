use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

const CLAUDE_PACKAGE: &str = "@anthropic-ai/claude-code@2.1.358";
const CODEX_PACKAGE: &str = "@openai/codex@0.177.3";
/// It lets a call through if a hook fails.
const OLD_CODEX_PACKAGE: &str = "@openai/codex@0.160.0";
const AXE_PACKAGE: &str = "axe-core@4.14.1";
const OPENCODE_PACKAGE: &str = "opencode-ai@1.19.5";
const BROWSER_PACKAGE: &str = "playwright-core@1.65.2";
/// Both places for its settings, and both kinds of store.
const PNPM_PACKAGES: &str = "pnpm9@npm:pnpm@9.15.9 pnpm@12.31.0";
const MCP_PACKAGES: [&str; 2] = [
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
];

/// What `dsh` expects beside it. npm takes many minutes to work these out by itself.
const DSH_PEERS: &str = "anonymous-user-id atomic-write bash-local code-runtime compaction fs invariants \
    output-retention sandbox scope session-telemetry session-title-llm shell spill subagent-in-process-driver \
    timeout workflow";
const DSH_VERSION: &str = "0.1.0-rc.8";
/// That version does not start with later versions of its dependencies.
const DSH_FLAGS: &str = "--before=2026-08-21 --legacy-peer-deps";

/// Installs the pinned CLIs from npm at the first call, under cargo's own folder. Every test gets all of them, so none
/// can pass only because another has run before it.
pub(super) fn installed() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("clis");
    let peers = DSH_PEERS.split_whitespace().map(|peer| format!(" @deepseek-ai/dsh-{peer}@{DSH_VERSION}"));
    let peers = String::from_iter(peers) + " @deepseek-ai/cordis-plugin-group";
    let dsh = format!("{DSH_FLAGS} @deepseek-ai/dsh@{DSH_VERSION}{peers}");
    // The third is the package's own last step, which newer versions of npm run only if asked.
    for (name, package, last_step) in [
        ("", CLAUDE_PACKAGE, Some("@anthropic-ai/claude-code/install.cjs")),
        ("codex", CODEX_PACKAGE, None),
        ("old-codex", OLD_CODEX_PACKAGE, None),
        ("browser", BROWSER_PACKAGE, None),
        ("axe", AXE_PACKAGE, None),
        ("everything", MCP_PACKAGES[0], None),
        ("filesystem", MCP_PACKAGES[1], None),
        ("pnpm", PNPM_PACKAGES, None),
        ("opencode", OPENCODE_PACKAGE, Some("opencode-ai/postinstall.mjs")),
        ("dsh", &dsh, None),
    ] {
        install(&folder.join(name), package, last_step);
    }
    folder
}

fn install(folder: &Path, package: &str, last_step: Option<&str>) {
    fs::create_dir_all(folder).unwrap();
    let lock = File::open(folder).unwrap();
    lock.lock().unwrap();
    let done = folder.join("installed");
    if fs::read_to_string(&done).ok().as_deref() != Some(package) {
        let run = |command: &mut Command| {
            let output =
                command.output().expect("the tests need Node.js and npm, to install the pinned CLIs");
            assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
        };
        let options = ["install", "--ignore-scripts", "--no-audit", "--prefix"];
        run(Command::new("npm").args(options).arg(folder).args(package.split(' ')));
        if let Some(script) = last_step {
            run(Command::new("node").arg(folder.join("node_modules").join(script)));
        }
        fs::write(done, package).unwrap();
    }
}
