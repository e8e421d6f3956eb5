//! The tables as a tree of subcommands, and the sorting of arguments into options and operands.

use std::collections::{BTreeMap, HashMap};
use std::sync::{LazyLock, OnceLock};

use super::{Reading, Role, Row, tables};
use crate::shell::{UNKNOWN, Value};
use crate::wildcard::{has_word, matches_stars};

/// How many options that the table does not list may come, with their values, before a subcommand.
const MAX_SKIPS: usize = 8;

static NO_ROWS: Node = Node { rows: Vec::new(), subcommands: BTreeMap::new() };

/// A program or a subcommand.
#[derive(Default)]
pub(super) struct Node {
    pub rows: Vec<&'static Row>,
    subcommands: BTreeMap<&'static str, Node>,
}

/// Arguments sorted into options and operands.
#[derive(Default)]
pub(super) struct Scan {
    /// The options that take no value.
    pub flags: Vec<String>,
    /// The names of the others.
    settings: Vec<String>,
    pub values: Vec<(Role, Value)>,
    pub operands: Vec<Value>,
    pub has_unknown_option: bool,
}

impl Scan {
    /// Many programs accept the start of a long option for the whole.
    pub(super) fn has_one_of(&self, options: &str) -> bool {
        self.flags.iter().chain(&self.settings).any(|given| {
            let may_be_cut = given.starts_with("--") && given.len() > 2;
            options.split(' ').any(|option| option == given || (may_be_cut && option.starts_with(given)))
        })
    }

    pub(super) fn has_only(&self, options: &str) -> bool {
        !self.has_unknown_option && self.flags.iter().chain(&self.settings).all(|it| has_word(options, it))
    }

    fn note(&mut self, option: String, takes_value: bool) {
        if takes_value { &mut self.settings } else { &mut self.flags }.push(option);
    }
}

pub(crate) fn is_listed(program: &str) -> bool {
    !std::ptr::eq(Node::program(program), &NO_ROWS)
}

/// A process judges one command and ends, so a program's tree is built only when it is met.
#[derive(Default)]
struct Program {
    rows: Vec<&'static Row>,
    node: OnceLock<Node>,
}

fn listed(name: &str) -> Option<&'static Program> {
    static PROGRAMS: LazyLock<HashMap<&str, Program>> = LazyLock::new(|| {
        let mut programs = HashMap::<_, Program>::new();
        for row in tables::ALL.iter().flat_map(|(_, rows)| *rows) {
            for name in row.command.split(' ').next().unwrap_or_default().split('|') {
                programs.entry(name).or_default().rows.push(row);
            }
        }
        programs
    });
    PROGRAMS.get(name)
}

impl Node {
    /// `python3.12` is `python`, and `mkfs.ext4` is `mkfs.*`.
    pub(super) fn program(name: &str) -> &'static Self {
        let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let variant = || listed(&format!("{}.*", name.split_once('.')?.0));
        let Some(program) = listed(name).or_else(|| listed(unversioned)).or_else(variant) else {
            return &NO_ROWS;
        };
        program.node.get_or_init(|| {
            let mut node = Self::default();
            for row in &program.rows {
                node.insert(row.command.split_once(' ').map_or("", |(_, subcommands)| subcommands), row);
            }
            node
        })
    }

    fn insert(&mut self, command: &'static str, row: &'static Row) {
        if command.is_empty() {
            return self.rows.push(row);
        }
        let (names, rest) = command.split_once(' ').unwrap_or((command, ""));
        for name in names.split('|') {
            self.subcommands.entry(name).or_default().insert(rest, row);
        }
    }

    /// Steps past the options and the name of a subcommand, if the arguments start with one.
    pub(super) fn subcommand<'a>(
        &self,
        mut arguments: &'a [Value],
        leading: &mut Scan,
        reading: &mut Reading,
    ) -> Option<(&Self, &'a [Value])> {
        let mut passed = Scan::default();
        let mut skips = 0;
        while !self.subcommands.is_empty() {
            let scan = self.scan(arguments, true);
            let (before, from_name) = arguments.split_at(arguments.len() - scan.operands.len());
            let (name, rest) = from_name.split_first()?;
            passed.values.extend(scan.values);
            passed.flags.extend(scan.flags);
            passed.settings.extend(scan.settings);
            if let Some(node) = self.named(&name.text) {
                reading.name = format!("{} {}", reading.name, name.text);
                reading.uses.append(&mut passed.values);
                leading.flags.append(&mut passed.flags);
                leading.settings.append(&mut passed.settings);
                leading.has_unknown_option |= scan.has_unknown_option;
                reading.is_uncertain |= skips > 0 || scan.has_unknown_option;
                return Some((node, rest));
            }
            // It may be the value of an option that the table does not list, rustup's `+nightly` or drush's `@site`.
            let follows_option = before.last().is_some_and(|last| last.text.starts_with('-'));
            reading.has_unknown_subcommand |= name.text.starts_with(UNKNOWN) && !follows_option && skips == 0;
            if skips == MAX_SKIPS || !(follows_option || name.text.starts_with(['+', '@'])) {
                break;
            }
            (arguments, skips) = (rest, skips + 1);
        }
        None
    }

    fn named(&self, name: &str) -> Option<&Self> {
        let fits = |(pattern, _): &(&&str, &Self)| pattern.contains('*') && matches_stars(pattern, name);
        self.subcommands.get(name).or_else(|| self.subcommands.iter().find(fits).map(|(_, node)| node))
    }

    fn role_of(&self, option: &str) -> Option<Role> {
        let mut options = self.rows.iter().flat_map(|row| row.options);
        options.find(|(names, _)| has_word(names, option)).map(|(_, role)| *role)
    }

    pub(super) fn scan(&self, arguments: &[Value], stops_at_operand: bool) -> Scan {
        let single_dash = self.rows.iter().any(|row| row.single_dash);
        let mut scan = Scan::default();
        let mut arguments = arguments.iter();
        while let Some(argument) = arguments.next() {
            let text = &*argument.text;
            let (name, attached) =
                text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
            if text == "--" {
                break;
            }
            if !text.starts_with('-') || text == "-" {
                scan.has_unknown_option |= text.starts_with(UNKNOWN);
                scan.operands.push(argument.clone());
                if stops_at_operand { break } else { continue }
            }
            let (role, attached) = if text.starts_with("--") || single_dash {
                scan.has_unknown_option |= name.contains(UNKNOWN);
                let role = self.role_of(name);
                // `--dry-run=false` is not `--dry-run`.
                let is_off = role.is_none() && matches!(attached, Some("false" | "none" | "0"));
                scan.note(if is_off { text } else { name }.into(), role.is_some());
                (role.or(attached.map(|_| Role::Mention)), attached)
            } else {
                self.cluster(text, &mut scan)
            };
            let Some(role) = role.filter(|role| *role != Role::AttachedText) else { continue };
            let value = attached.map(|value| argument.with_text(value)).or_else(|| arguments.next().cloned());
            scan.values.extend(value.map(|value| (role, value)));
            if role == Role::Command {
                break;
            }
        }
        scan.operands.extend(arguments.cloned());
        scan
    }

    /// Reads `-abc` up to the first letter that takes a value, and gives its role and what follows it.
    fn cluster<'a>(&self, text: &'a str, scan: &mut Scan) -> (Option<Role>, Option<&'a str>) {
        let mut letters = text.chars();
        letters.next();
        while let Some(letter) = letters.next() {
            if !letter.is_ascii_alphanumeric() {
                scan.has_unknown_option |= letter == UNKNOWN;
                break;
            }
            let option = String::from_iter(['-', letter]);
            let role = self.role_of(&option);
            scan.note(option, role.is_some());
            if role.is_some() {
                return (role, Some(letters.as_str()).filter(|value| !value.is_empty()));
            }
        }
        (None, None)
    }
}
