//! Whether a command only asks a program for its help.

use crate::shell::Value;
use crate::wildcard::has_word;

/// These print their help and stop wherever they find `--help` among their own options. Others may pass it on, or
/// take it for data, as `ssh` and `redis-cli` do.
const HEEDS_IT_ANYWHERE: &str = "alembic apt apt-get artisan aws az brew cargo composer conda console \
    django-admin docker docker-compose doctl drush firebase flask fly flyctl gcloud gem gh git glab go helm heroku \
    kubectl make manage.py netlify npm oc pip pip3 pipx podman poetry prisma pulumi rails rake rustup stripe \
    supabase systemctl terraform tofu twine uv vercel wp wrangler";

/// After one of these, the rest of the line may be another program's.
const PASSES_ON: &str = "-- create exec foreach run ssh x";

/// These hand what follows the name of a script to that script, which may not look at it.
const RUNS_SCRIPTS: &str = "bun deno pnpm yarn";
const THEIR_OWN_COMMANDS: &str =
    "--help --version add audit install link publish remove uninstall unlink update upgrade";

/// Options that take no value in any of the programs that heed `--help` anywhere.
const SWITCHES: &str = "--all --force --recursive --remove-orphans --volumes --yes";

/// `own` are the arguments that follow the last subcommand that the tables know.
pub(super) fn is_asked_for(program: &str, arguments: &[Value], own: &[Value]) -> bool {
    let words = Vec::from_iter(arguments.iter().map(|word| &*word.text));
    let takes_no_value = |option: &str| {
        has_word(SWITCHES, option) || option.contains('=') || option == "-v" && words.contains(&"down")
    };
    match words.as_slice() {
        [first, ..] if has_word(RUNS_SCRIPTS, program) && !has_word(THEIR_OWN_COMMANDS, first) => false,
        [.., "--help" | "--version"] if own.len() == 1 => true,
        _ if arguments.iter().any(|word| word.known().is_none()) => false,
        [before @ .., "help"] if program == "aws" => before.len() <= 2,
        _ if !has_word(HEEDS_IT_ANYWHERE, program) => false,
        ["help", ..] => program != "make" && program != "rake",
        ["-h" | "-help"] => true,
        // After an option it could be that option's value.
        [before @ .., last, "--help" | "-help" | "-h"] => {
            (!last.starts_with('-') || takes_no_value(last))
                && !before.iter().any(|word| has_word(PASSES_ON, word))
        }
        _ => false,
    }
}
