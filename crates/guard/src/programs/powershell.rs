//! PowerShell's command line, and the cmdlets that matter. As with other inline code, this finds only what is
//! spelled out, and the rest stays unseen.

use super::inline::Sign;
use crate::effect::{Deed, SOME_NAME};
use crate::shell::{UNKNOWN, Value};
use crate::wildcard::has_word;

/// Each with the command that does the same to its operands.
const CMDLETS: &[(&str, &str)] = &[
    ("remove-item ri rm del erase rd rmdir", "rm"),
    ("get-content gc cat type import-csv", "cat"),
    ("set-content sc add-content ac out-file new-item ni export-csv > >>", "touch"),
    ("clear-content clc", "truncate"),
    ("copy-item cpi copy cp", "cp"),
    ("move-item mi move mv", "mv"),
];
const DEEDS: &[(&str, Deed)] = &[
    ("install-module install-package install-script install-psresource", Deed::InstallOutside),
    ("publish-module publish-script publish-psresource", Deed::Deploy),
    ("restart-computer stop-computer", Deed::System),
    ("invoke-sqlcmd", Deed::Database),
];
const REQUESTS: &str = "invoke-webrequest iwr invoke-restmethod irm";
/// The parameters of those cmdlets whose value is no path.
const SETTINGS: &str =
    "-value -encoding -itemtype -type -erroraction -ea -filter -include -exclude -totalcount -tail";
const HOMES: [&str; 3] = ["$home", "$env:home", "$env:userprofile"];

pub(crate) enum Given {
    Code(Value),
    /// `-` is the input.
    File(Value),
    Encoded,
}

/// An option may be in either case, and cut short.
pub(crate) fn given(program: &str, mut arguments: &[Value]) -> Given {
    while let Some(word) = arguments.split_off_first() {
        let Some(option) = word.text.strip_prefix('-').filter(|option| !option.is_empty()) else {
            // Windows PowerShell takes a command where pwsh takes a file.
            let is_file = program.starts_with("pwsh") || word.text.ends_with(".ps1") || &*word.text == "-";
            let line = [std::slice::from_ref(word), arguments].concat();
            return if is_file { Given::File(word.clone()) } else { Given::Code(Value::spaced(&line)) };
        };
        let option = option.trim_start_matches('-').to_ascii_lowercase();
        if "encodedcommand".starts_with(&option) || option == "ec" {
            return Given::Encoded;
        } else if "command".starts_with(&option) && arguments != [Value::new("-")] {
            return Given::Code(Value::spaced(arguments));
        } else if option == "cwa" || option.starts_with("commandw") {
            return Given::Code(arguments.first().cloned().unwrap_or_default());
        } else if ["ex", "ep", "in", "o", "w", "config", "settings"].iter().any(|it| option.starts_with(it)) {
            arguments.split_off_first();
        }
    }
    Given::File(Value::new("-"))
}

pub(super) fn signs(code: &str) -> Vec<Sign> {
    let commands = commands(&code.replace(UNKNOWN, SOME_NAME));
    let names = Vec::from_iter(commands.iter().filter_map(|words| Some(words.first()?.to_ascii_lowercase())));
    let has = |list: &str| names.iter().any(|name| has_word(list, name));
    let mut signs = Vec::new();
    if has("invoke-expression iex") {
        let code = code.to_ascii_lowercase();
        if has(REQUESTS) || has("curl wget") || code.contains("downloadstring") {
            signs.push(Sign::Deed(Deed::RunDownload, "code that PowerShell downloads".into()));
        } else if code.contains("frombase64string") {
            signs.push(Sign::Deed(Deed::RunDisguised, "code that PowerShell decodes".into()));
        }
    }
    signs.extend(names.iter().zip(commands).filter_map(|(name, words)| sign(name, words)));
    signs
}

fn sign(name: &str, words: Vec<String>) -> Option<Sign> {
    if let Some((_, deed)) = DEEDS.iter().find(|(names, _)| has_word(names, name)) {
        return Some(Sign::Deed(*deed, words.join(" ")));
    }
    if has_word(REQUESTS, name) {
        let as_for_curl = words.into_iter().skip(1).map(|word| match &*word.to_ascii_lowercase() {
            "-method" => "-X".into(),
            "-body" | "-form" => "-d".into(),
            "-infile" => "-T".into(),
            "-outfile" => "-o".into(),
            "-uri" => "--url".into(),
            other if other.starts_with('-') => "-s".into(),
            _ => word,
        });
        return Some(Sign::Program(["curl".into()].into_iter().chain(as_for_curl).collect()));
    }
    let Some((_, program)) = CMDLETS.iter().find(|(names, _)| has_word(names, name)) else {
        return (!name.starts_with(['$', '[', '@', '.', '…']) || name.starts_with("./"))
            .then_some(Sign::Program(words));
    };
    let (mut paths, mut words) = (Vec::new(), words.into_iter().skip(1));
    while let Some(word) = words.next() {
        if has_word(SETTINGS, &word.to_ascii_lowercase()) {
            words.next();
        } else if !word.starts_with('-') {
            paths.push(path(&word));
        }
    }
    // A second operand of these is what they write.
    paths.truncate(if *program == "touch" { 1 } else { usize::MAX });
    Some(Sign::Program([(*program).into()].into_iter().chain(paths).collect()))
}

fn path(word: &str) -> String {
    let word = word.replace('\\', "/");
    let (first, rest) = word.split_at(word.find('/').unwrap_or(word.len()));
    if HOMES.contains(&&*first.to_ascii_lowercase()) { format!("~{rest}") } else { word }
}

/// The words of each command, also of those in brackets. A redirection counts as a command.
fn commands(code: &str) -> Vec<Vec<String>> {
    let (mut commands, mut words, mut word, mut quote) = (Vec::new(), Vec::new(), String::new(), None);
    for c in code.chars().chain([';']) {
        match (c, quote) {
            (_, Some(open)) if c == open => quote = None,
            ('\'' | '"', None) => quote = Some(c),
            (_, None) if c.is_whitespace() || ",;|&(){}=>".contains(c) && (c != '=' || words.len() < 2) => {
                words.extend(Some(std::mem::take(&mut word)).filter(|word| !word.is_empty()));
                if "\n;|&(){}=>".contains(c) {
                    commands.extend(Some(std::mem::take(&mut words)).filter(|words| !words.is_empty()));
                }
                words.extend((c == '>').then(|| ">".to_owned()));
            }
            _ => word.push(c),
        }
    }
    commands
}
