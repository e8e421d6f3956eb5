//! The package managers and tools of JavaScript.

use crate::effect::Deed::{Database, Deploy, Install, InstallDeclared, InstallOutside, Migrate};
use crate::effect::Touch;
use crate::programs::Language::{JavaScript, Shell};
use crate::programs::Role::*;
use crate::programs::{Options, Row, row, unseen};

const PLACE: Options = &[("-C --prefix --dir --cwd", Folder), ("-F --filter --workspace --registry", Text)];
const NPX: Options = &[("-p --package -w --workspace", Text), ("-c --call", Code(Shell))];
/// Options that change neither which packages are installed nor where they come from.
const PLAIN: &str = "-C -F -r -s -q --prefix --dir --cwd --filter --workspace --workspaces --recursive --silent --quiet \
    --frozen-lockfile --no-frozen-lockfile --immutable --offline --prefer-offline --ignore-scripts --no-audit \
    --no-fund --no-progress --legacy-peer-deps --omit --include --production --prod --loglevel --force";

/// The program that `npx PACKAGE` runs.
pub(crate) fn program_of_package(package: &str) -> &str {
    match package {
        "@changesets/cli" => "changeset",
        "@railway/cli" => "railway",
        "aws-cdk" => "cdk",
        "eas-cli" => "eas",
        "firebase-tools" => "firebase",
        "netlify-cli" => "netlify",
        _ => package,
    }
}

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    unseen("npm").options(PLACE),
    // These run an installed tool by its name alone.
    unseen("pnpm").operands(&[Tool, Mention]).options(PLACE),
    unseen("bun").operands(&[Script(JavaScript), Mention]).given(1).options(PLACE),
    unseen("bun").options(&[("-e -p --eval --print", Code(JavaScript))]),
    unseen("yarn").when("--version -v").options(PLACE),
    unseen("yarn").given(1).operands(&[Tool, Mention]),
    row("yarn").only(PLAIN).does(InstallDeclared),
    row("yarn").does(Install),
    unseen("npm|pnpm|yarn|bun install|i|add|publish").when("--dry-run").options(PLACE),
    row("npm|pnpm|yarn|bun|deno install|i|ci|clean-install").bare().only(PLAIN).does(InstallDeclared).touches(Touch::Write, "node_modules"),
    row("npm|pnpm|yarn|bun|deno install|i|add|update|up|upgrade|uninstall|remove|rm|un").when("-g --global --location").does(InstallOutside),
    row("npm|pnpm|yarn|bun|deno install|i|in|isntall|ci|clean-install|install-test|it|add|a|update|up|upgrade|uninstall|remove|rm|un|r|dedupe|create").does(Install).touches(Touch::Write, "node_modules"),
    row("npm|pnpm|yarn|bun link|unlink|global").does(InstallOutside),
    row("corepack enable|prepare|install|use").does(InstallOutside),
    row("nvm|fnm|volta|n install|uninstall").does(InstallOutside),
    row("npm|pnpm|yarn|bun init").given(1).does(Install),
    row("npm|pnpm audit fix").does(Install),
    row("playwright|cypress|puppeteer install|install-deps").does(InstallOutside),
    row("pnpm|yarn dlx").operands(&[Package]).does(Install).options(NPX),
    row("npx|bunx|pnpx").when("-y -p --yes --package").operands(&[Package]).does(Install).options(NPX),
    unseen("npx|bunx|pnpx").when("--no --no-install").operands(&[Command]),
    unseen("npx|bunx|pnpx").operands(&[Package]),
    row("npm|bun exec|x").when("-y -p --yes --package").operands(&[Package]).does(Install).options(NPX),
    unseen("npm|bun exec|x").operands(&[Package]),
    unseen("pnpm|yarn exec").operands(&[Command]),
    row("yarn workspace|workspaces").naming("add remove upgrade up focus").does(Install),
    unseen("npm|pnpm|yarn config set|delete").touches(Touch::Write, "~/.npmrc"),
    unseen("npm set").touches(Touch::Write, "~/.npmrc"),

    row("npm|pnpm|yarn|bun publish|unpublish|deprecate|dist-tag|owner|access|login|adduser|token").does(Deploy),
    row("yarn npm publish|login").does(Deploy),
    row("lerna|changeset|vsce|ovsx|jsr|deno publish").does(Deploy),
    unseen("semantic-release|release-it|np").when("--dry-run"),
    row("semantic-release|release-it|np|gh-pages").does(Deploy),
    // A script is unseen code, but some names say what it does.
    row("npm|pnpm|yarn|bun|turbo|deno run|run-script|task deploy|deploy:*|deploy-*|*:deploy|publish|publish:*|release").does(Deploy),
    row("pnpm|yarn|bun|turbo deploy|deploy:*|publish:*|release").does(Deploy),
    row("npm|pnpm|yarn|bun run|run-script migrate|migrate:dev|migrate:up|migrate:latest|db:migrate|db:push").bare().only("").does(Migrate),
    row("pnpm|yarn|bun migrate|migrate:dev|migrate:up|migrate:latest|db:migrate|db:push").bare().only("").does(Migrate),
    row("npm|pnpm|yarn|bun run|run-script migrate|migrate:*|db:push|db:migrate*|db:reset|db:drop|db:seed").does(Database),
    row("pnpm|yarn|bun migrate|migrate:*|db:push|db:migrate*|db:reset|db:drop|db:seed").does(Database),

    unseen("prettier|eslint|biome|oxlint|stylelint").when("-w --write --fix").operands(&[Alter]).options(&[("-c --config --ignore-path", Mention)]),
    unseen("tsc|tsgo|vue-tsc|esbuild|swc|babel|tsup|rollup|webpack|vite").options(&[("--outDir --outFile --outdir --outfile --out-dir", Alter)]),
    unseen("jest|vitest|mocha|ava|playwright|cypress").options(&[("-t -g --grep --testNamePattern", Text)]),
    unseen("next|nuxt|nuxi|astro|ng|nx|turbo|expo|svelte-check|svelte-kit|storybook|tailwindcss|postcss|knip|lint-staged|markdownlint|typedoc"),
    unseen("nodemon").options(&[("-x --exec", Helper)]),
    unseen("husky").touches(Touch::Write, ".git/config"),
];
