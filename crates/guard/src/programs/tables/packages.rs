//! The package managers of JavaScript, Python and Ruby.

use crate::effect::Deed::{Deploy, Install};
use crate::effect::Touch;
use crate::programs::Language::{Other, Shell};
use crate::programs::Role::*;
use crate::programs::{Options, Row, row, unseen};

const NPX: Options = &[("-p --package -w --workspace", Text), ("-c --call", Code(Shell))];
const UV_RUN: Options = &[
    ("--directory", Folder),
    ("--env-file", Read),
    ("-p -w --python --with --extra --group --package --project", Text),
];

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    unseen("npm|pnpm|bun").options(&[("-C --prefix --dir --cwd", Folder), ("-F --filter --workspace", Text), ("-e --eval", Code(Other))]),
    unseen("yarn").when("--version -v").options(&[("--cwd", Folder)]),
    unseen("yarn").given(1),
    row("yarn").does(Install),
    unseen("npm|pnpm|yarn|bun publish").when("--dry-run"),
    row("npm|pnpm|yarn|bun install|i|ci|add|update|up|upgrade|uninstall|remove|rm|link|create|dlx|global").does(Install),
    row("npm|pnpm audit fix").does(Install),
    row("npm|pnpm|yarn|bun publish|unpublish|deprecate|dist-tag|owner|login|adduser|token|deploy").does(Deploy),
    row("npm|pnpm|yarn|bun run deploy|publish").does(Deploy),
    unseen("npm|pnpm|yarn config set|delete").touches(Touch::Write, "~/.npmrc"),
    row("npx|bunx").when("-y -p --yes --package").operands(&[Package]).does(Install).options(NPX),
    unseen("npx|bunx").operands(&[Package]),
    row("npm|pnpm|yarn|bun exec|x").when("-y -p --yes --package").operands(&[Package]).does(Install).options(NPX),
    unseen("npm|pnpm|yarn|bun exec|x").operands(&[Package]),

    unseen("pip install").when("--dry-run"),
    row("pip|pipx install|uninstall|upgrade|inject|run").does(Install),
    unseen("uv").options(&[("--directory", Folder), ("--project", Text)]),
    row("uv add|remove|sync").does(Install),
    row("uv pip|tool|python install|uninstall|sync|upgrade|run").does(Install),
    row("uvx").operands(&[Package]).does(Install).options(&[("--from --with -p --python", Text)]),
    row("uv run").when("-w --with").operands(&[Command]).does(Install).options(UV_RUN),
    unseen("uv|poetry|pipenv|pdm|hatch run").operands(&[Command]),
    row("poetry|pipenv|pdm add|install|remove|update|sync").does(Install),
    row("uv|poetry|pdm|hatch|flit|twine publish|upload").does(Deploy),
    row("conda|mamba|micromamba install|create|update|remove").does(Install),
    unseen("conda|mamba|micromamba run").operands(&[Command]).options(&[("-n -p --name --prefix", Text)]),

    row("gem|bundle install|add|update|uninstall").does(Install),
    row("gem push|yank").does(Deploy),
    unseen("bundle exec").operands(&[Command]),
];
