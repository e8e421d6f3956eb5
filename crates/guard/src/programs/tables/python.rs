//! The package managers and tools of Python.

use crate::effect::Deed::{Deploy, Install, InstallDeclared, InstallOutside};
use crate::effect::Touch;
use crate::programs::Role::*;
use crate::programs::{Options, Row, row, unseen};

const PIP: Options = &[
    ("-r -c --requirement --constraint", Manifest),
    ("-e --editable", Requirement),
    ("-t --target --prefix --root", Create),
    ("-i -f -p --index-url --extra-index-url --find-links --python", Text),
];
const GROUPS: Options = &[("-E -G --extra --extras --group --package --with --without --only", Text)];
const UV_RUN: Options = &[
    ("--directory", Folder),
    ("--env-file", Read),
    ("-p -w --python --with --extra --group --package --project", Text),
];
/// Options that change neither which packages are installed nor where they come from.
const PLAIN: &str = "-r -c -e -q -v -n -E -G --requirement --constraint --editable --quiet --verbose --no-deps \
    --no-cache-dir --no-build-isolation --require-hashes --disable-pip-version-check --frozen --locked --offline \
    --directory --dev --no-dev --all-extras --all-groups --all-packages --extra --extras --group --package --with \
    --without --only --no-root --no-interaction --deploy";
const OUTSIDE: &str = "--user --system --break-system-packages";

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    unseen("pip install").when("--dry-run").options(PIP),
    row("pip install|uninstall").when(OUTSIDE).does(InstallOutside),
    row("pip install").only(PLAIN).operands(&[Requirement]).does(InstallDeclared),
    row("pip install|uninstall|download|wheel").does(Install),
    unseen("pip config set|unset").touches(Touch::Write, "~/.config/pip/pip.conf"),
    row("pipx install|uninstall|upgrade|upgrade-all|inject|ensurepath").does(InstallOutside),
    row("pipx run").operands(&[Command]).does(Install).options(&[("--spec --python", Text)]),
    row("easy_install|ensurepip|pip-sync").does(Install),
    row("setup.py install|develop").does(Install),

    unseen("uv").options(&[("--directory", Folder), ("--project", Text)]),
    row("uv|poetry|pipenv|pdm|rye|pixi sync|install").bare().only(PLAIN).options(GROUPS).does(InstallDeclared),
    row("uv|poetry|pipenv|pdm|rye|pixi add|install|remove|uninstall|update|sync").does(Install),
    row("uv pip install|uninstall|sync").when(OUTSIDE).options(PIP).does(InstallOutside),
    row("uv pip install").only(PLAIN).operands(&[Requirement]).does(InstallDeclared),
    row("uv pip sync").only(PLAIN).operands(&[Manifest]).does(InstallDeclared),
    row("uv pip install|uninstall|sync").does(Install),
    row("uv|poetry tool|python|self install|uninstall|upgrade|update|add").does(InstallOutside),
    row("uvx").operands(&[Package]).does(Install).options(&[("--from --with -p --python", Text)]),
    row("uv tool run").operands(&[Package]).does(Install).options(&[("--from --with -p --python", Text)]),
    row("uv run").when("-w --with").operands(&[Command]).does(Install).options(UV_RUN),
    unseen("uv|poetry|pipenv|pdm|hatch|rye|pixi run").operands(&[Command]),
    row("conda|mamba|micromamba|pyenv install|create|update|remove|uninstall").does(InstallOutside),
    row("conda|mamba|micromamba env create|update|remove").does(InstallOutside),
    unseen("conda|mamba|micromamba run").operands(&[Command]).options(&[("-n -p --name --prefix", Text)]),
    row("uv|poetry|pdm|hatch|flit|rye|maturin|twine|setup.py publish|upload").does(Deploy),

    unseen("venv|virtualenv").operands(&[Create]).options(&[("-p --python --prompt", Text)]),
    unseen("uv venv").operands(&[Create]).options(&[("-p --python --prompt", Text)]),
    unseen("pytest").options(&[("-k -m -p -W", Text), ("--junitxml --junit-xml", Alter), ("--basetemp", Delete)]),
    unseen("black|isort").when("--check --check-only --diff"),
    unseen("black|isort").operands(&[Alter]).options(&[("-l -t --line-length --config --profile", Text)]),
    unseen("http.server").options(&[("-d --directory", Read)]),
    unseen("pre-commit|lefthook install").touches(Touch::Write, ".git/hooks"),
];
