use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::{World, write};

const SCREENSHOTS: &str = "/home/kit/screenshots";

/// Chromium with a fresh profile. A script error in a page fails the next step.
pub(crate) struct Browser {
    driver: Child,
    answers: BufReader<ChildStdout>,
}

impl Browser {
    pub(crate) fn open(world: &World, url: &str) -> Self {
        write("/etc/chromium.d/none", "");
        let fonts = "<fontconfig><dir>/usr/share/fonts/truetype/dejavu</dir></fontconfig>";
        write("/etc/fonts/fonts.conf", fonts);
        let mut node = world.command("/home/kit/node", &["/home/kit/checkout/tests/e2e/kit/browser.cjs"]);
        node.env("NODE_PATH", "/home/kit/clis/browser/node_modules");
        node.env("AXE_SCRIPT", "/home/kit/clis/axe/node_modules/axe-core/axe.min.js");
        let mut driver = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut browser = Self { answers: BufReader::new(driver.stdout.take().unwrap()), driver };
        browser.go(url);
        browser
    }

    #[track_caller]
    pub(crate) fn step(&mut self, step: Value) -> Value {
        writeln!(self.driver.stdin.as_ref().unwrap(), "{step}").unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        let mut answer: Value = serde_json::from_str(&line).expect("the browser has ended");
        assert!(answer["error"].is_null(), "{step}: {}", answer["error"].as_str().unwrap());
        answer["value"].take()
    }

    #[track_caller]
    pub(crate) fn go(&mut self, url: &str) -> &mut Self {
        self.step(json!([null, "goto", url]));
        self
    }

    /// Waits until an element that `selector` matches shows `text`.
    #[track_caller]
    pub(crate) fn sees(&mut self, selector: &str, text: &str) -> &mut Self {
        self.step(json!([format!("{selector}:has-text({})", json!(text)), "waitFor"]));
        self
    }

    /// A link, a button or a fold, by keyboard. One behind a dialog takes no key, so it is waited for.
    #[track_caller]
    pub(crate) fn press(&mut self, text: &str) -> &mut Self {
        let reach = ":is(dialog[open], body:not(:has(dialog[open])))";
        let selector =
            format!("{reach} :is(a, button:enabled:not([aria-disabled]), summary):has-text({})", json!(text));
        self.step(json!([selector, "press", "Enter"]));
        self
    }

    /// The view as it is now passes axe-core's rules in light and dark, also at a phone's width, where the page
    /// must not scroll sideways.
    #[track_caller]
    pub(crate) fn accessible(&mut self) -> &mut Self {
        let own = self.evaluate("({width: innerWidth, height: innerHeight})");
        for size in [json!({"width": 390, "height": 844}), own] {
            self.step(json!([null, "setViewportSize", size]));
            let found: Vec<String> = serde_json::from_value(self.step(json!([null, "violations"]))).unwrap();
            assert!(found.is_empty(), "at {size}:\n{}", found.join("\n\n"));
            let overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth";
            assert_eq!(self.evaluate(overflow), 0, "at {size}, the page scrolls sideways");
        }
        self
    }

    /// Saves the view, wide and narrow, light and dark, if `target/tmp/screenshots` exists. Make it with mode 777.
    #[track_caller]
    pub(crate) fn screenshot(&mut self, name: &str) -> &mut Self {
        if !Path::new(SCREENSHOTS).exists() {
            return self;
        }
        let own = self.evaluate("({width: innerWidth, height: innerHeight})");
        for (width, size) in [("narrow", json!({"width": 390, "height": 844})), ("wide", own)] {
            self.step(json!([null, "setViewportSize", size]));
            for colours in ["dark", "light"] {
                self.step(json!([null, "emulateMedia", {"colorScheme": colours}]));
                let path = format!("{SCREENSHOTS}/{name}-{width}-{colours}.png");
                self.step(json!([null, "screenshot", {"path": path, "fullPage": true}]));
            }
        }
        self
    }

    #[track_caller]
    pub(crate) fn evaluate(&mut self, script: &str) -> Value {
        self.step(json!([null, "evaluate", script]))
    }
}
