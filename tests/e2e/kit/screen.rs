use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::World;
use super::terminal::{has_output, start};

const ROWS: u16 = 50;
const REST: Duration = Duration::from_millis(300);
const PATIENCE: Duration = Duration::from_secs(90);

/// The user's shell, with job control, in a terminal that draws.
pub(crate) struct Screen {
    shell: Child,
    keys: File,
    drawn: vt100::Parser,
}

impl Screen {
    /// `hobble` is on its PATH.
    pub(crate) fn open(world: &World) -> Self {
        let mut shell = world.command("setsid", &["--ctty", "bash", "--norc", "--noediting"]);
        shell.env("PATH", "/usr/bin:/bin:/home/kit").env("TERM", "xterm-256color").env("PS1", "[$?]$ ");
        let (shell, keys) = start(&mut shell);
        let mut screen = Self { shell, keys, drawn: vt100::Parser::default() };
        screen.resize(120);
        screen.see("[0]$");
        screen
    }

    /// Opens one, and types `line`.
    pub(crate) fn running(world: &World, line: &str) -> Self {
        let mut screen = Self::open(world);
        screen.say(line);
        screen
    }

    pub(crate) fn resize(&mut self, columns: u16) {
        self.drawn.screen_mut().set_size(ROWS, columns);
        tcsetwinsize(&self.keys, Winsize { ws_row: ROWS, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
    }

    pub(crate) fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    /// Types a line, and Enter once it shows, since a CLI takes both at once for a paste.
    #[track_caller]
    pub(crate) fn say(&mut self, line: &str) {
        let before = self.drawn.screen().contents().matches(line).count();
        self.press(line);
        self.until(line, |text| text.matches(line).count() > before);
        self.press("\r");
    }

    /// Presses `keys` again whenever the screen has come to rest.
    #[track_caller]
    pub(crate) fn press_until(&mut self, keys: &str, part: &str) {
        let began = Instant::now();
        while !self.drawn.screen().contents().contains(part) {
            assert!(began.elapsed() < PATIENCE, "no `{part}` on:\n{}", self.drawn.screen().contents());
            if !self.draw(REST) {
                self.press(keys);
            }
        }
    }

    pub(crate) fn let_rest(&mut self) {
        let began = Instant::now();
        while self.draw(REST) && began.elapsed() < PATIENCE {}
    }

    /// Returns whether anything came.
    fn draw(&mut self, within: Duration) -> bool {
        let (mut chunk, is_ready) = ([0; 16 << 10], has_output(&self.keys, within));
        let count = if is_ready { self.keys.read(&mut chunk).unwrap() } else { 0 };
        self.drawn.process(&chunk[..count]);
        is_ready
    }

    /// Waits until `part` is on the screen, and gives all that is.
    #[track_caller]
    pub(crate) fn see(&mut self, part: &str) -> String {
        self.until(part, |text| text.contains(part))
    }

    /// Waits until the screen holds all of `parts`, and ends with `end`.
    #[track_caller]
    pub(crate) fn see_all(&mut self, parts: &[&str], end: &str) -> String {
        let holds =
            |text: &str| parts.iter().all(|part| text.contains(part)) && text.trim_end().ends_with(end);
        self.until(&format!("{parts:?} {end}"), holds)
    }

    /// Waits for `part`, and then presses `keys`.
    #[track_caller]
    pub(crate) fn answer(&mut self, part: &str, keys: &str) {
        self.see(part);
        self.press(keys);
    }

    #[track_caller]
    pub(crate) fn until(&mut self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let began = Instant::now();
        loop {
            let text = self.drawn.screen().contents();
            if holds(&text) {
                return text;
            }
            assert!(began.elapsed() < PATIENCE, "no `{what}` on:\n{text}");
            self.draw(REST);
        }
    }

    /// As a shell expects to find it.
    pub(crate) fn is_plain(&self) -> bool {
        let (drawn, modes) = (self.drawn.screen(), tcgetattr(&self.keys).unwrap().local_modes);
        modes.contains(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG)
            && !(drawn.alternate_screen() || drawn.hide_cursor() || drawn.bracketed_paste())
            && drawn.mouse_protocol_mode() == vt100::MouseProtocolMode::None
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.shell.kill().and_then(|()| self.shell.wait());
    }
}
