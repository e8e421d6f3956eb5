use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

const CLAUDE_PACKAGE: &str = "@anthropic-ai/claude-code@2.1.358";

/// Installs the pinned CLI from npm at the first call, under cargo's own folder.
pub(super) fn installed() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("clis");
    fs::create_dir_all(&folder).unwrap();
    let lock = File::open(&folder).unwrap();
    lock.lock().unwrap();
    let done = folder.join("installed");
    if fs::read_to_string(&done).ok().as_deref() != Some(CLAUDE_PACKAGE) {
        let run = |command: &mut Command| {
            let output = command.output().expect("the tests need Node.js and npm, to install the pinned CLI");
            assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
        };
        run(Command::new("npm")
            .args(["install", "--ignore-scripts", "--no-audit", CLAUDE_PACKAGE, "--prefix"])
            .arg(&folder));
        // The package's own last step, which newer versions of npm run only if asked.
        run(Command::new("node").arg(folder.join("node_modules/@anthropic-ai/claude-code/install.cjs")));
        fs::write(done, CLAUDE_PACKAGE).unwrap();
    }
    folder
}
