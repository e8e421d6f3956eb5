//! Build tools and test runners. They run the project's code; the rows say where else they reach.

use crate::effect::Deed::{Deploy, Install};
use crate::effect::Touch;
use crate::programs::Role::*;
use crate::programs::{Row, row, unseen};

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    unseen("cargo").options(&[("-C", Folder), ("--color --config -Z", Text)]),
    unseen("cargo build|b|check|c|test|t|run|r|clippy|doc|bench").options(&[("--target-dir", Alter)]),
    unseen("cargo install|publish").when("--list --dry-run"),
    row("cargo add|install|uninstall|binstall").does(Install),
    row("cargo publish|yank|owner|login").does(Deploy),
    row("rustup install|update|default").given(1).does(Install),
    row("rustup toolchain|component|target install|add|remove|uninstall").does(Install),

    unseen("go").single_dash().options(&[("-C", Folder)]),
    unseen("go build|test").single_dash().options(&[("-o -coverprofile", Alter), ("-run -bench -tags -ldflags", Text)]),
    unseen("go env").single_dash().when("-w -u").touches(Touch::Write, "~/.config/go/env"),
    row("go get|install").does(Install),
    row("gofmt").when("-w").operands(&[Alter]).options(&[("-r", Text)]),
    row("gofmt").operands(&[Read]),

    unseen("pytest").options(&[("-k -m -p -W", Text), ("--junitxml --junit-xml", Alter), ("--basetemp", Delete)]),

    unseen("make|gmake").options(&[("-C --directory", Folder), ("-f --file", Read)]),
    unseen("make|gmake|just deploy|publish").when("-n --dry-run"),
    row("make|gmake|just deploy|publish").does(Deploy),
    unseen("cc|gcc|g++|clang|clang++|rustc").single_dash().options(&[("-o", Alter)]),
];
