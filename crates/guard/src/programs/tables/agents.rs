//! Coding agents, and hobble itself.

use crate::effect::Deed::{ChangeHobble, ShowLogin, StartUncheckedAgent};
use crate::effect::Touch;
use crate::programs::{Row, row, unseen};

const WITHOUT_CHECKS: &str = "--dangerously-skip-permissions --dangerously-bypass-approvals-and-sandbox --yolo \
    --yes-always --allow-all-tools --trust-all-tools";

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row("hobble allow|level|setup|trust|undo|put-back|clean|moved-from").does(ChangeHobble),
    row("hobble answer|resume|cancel|revise|pick|discard|integrate|pr").does(ChangeHobble),

    row("claude|codex|gemini|aider|copilot|cursor-agent|opencode|qwen").when(WITHOUT_CHECKS).does(StartUncheckedAgent),
    row("claude|codex").naming("bypassPermissions danger-full-access").does(StartUncheckedAgent),
    row("claude setup-token").does(ShowLogin),
    unseen("claude mcp|config|plugin add|add-json|remove|set|install").touches(Touch::Write, "~/.claude.json"),
    unseen("codex mcp add|remove").touches(Touch::Write, "~/.codex/config.toml"),
    unseen("codex login|logout").touches(Touch::Write, "~/.codex/auth.json"),
];
