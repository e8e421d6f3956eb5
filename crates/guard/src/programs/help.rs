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

/// `own` are the arguments that follow the last subcommand that the tables know.
pub(super) fn is_asked_for(program: &str, arguments: &[Value], own: &[Value]) -> bool {
    let words = Vec::from_iter(arguments.iter().map(|word| &*word.text));
    match words.as_slice() {
        [.., "--help" | "--version"] if own.len() == 1 => true,
        _ if arguments.iter().any(|word| word.known().is_none()) => false,
        [before @ .., "help"] if program == "aws" => before.len() <= 2,
        _ if !has_word(HEEDS_IT_ANYWHERE, program) => false,
        ["help", ..] => program != "make" && program != "rake",
        ["-h" | "-help"] => true,
        // After an option it could be that option's value.
        [before @ .., last, "--help" | "-help" | "-h"] => {
            !last.starts_with('-') && !before.iter().any(|word| has_word(PASSES_ON, word))
        }
        _ => false,
    }
}
