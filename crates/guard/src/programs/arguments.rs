//! Finds a command's row, and gives each argument its role.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::{Language, Role, Row, tables, unseen};
use crate::effect::Deed;
use crate::shell::{UNKNOWN, Value};

static UNLISTED: Row = unseen("");
static NO_ROWS: Node = Node { rows: Vec::new(), subcommands: BTreeMap::new() };
static PROGRAMS: LazyLock<Node> = LazyLock::new(|| {
    let mut root = Node::default();
    for row in tables::ALL.iter().copied().flatten() {
        root.insert(row.command, row);
    }
    root
});

/// A command as its row reads it.
pub(crate) struct Reading {
    /// The program and its subcommands.
    pub name: String,
    pub row: &'static Row,
    /// The values of options, then the operands.
    pub uses: Vec<(Role, Value)>,
    pub operands: Vec<Value>,
    /// The arguments that belong to a command or script which this one runs.
    pub rest: Vec<Value>,
    /// Whether an argument that is not understood could make it do more than the row says.
    pub is_uncertain: bool,
    pub has_unknown_subcommand: bool,
    pub replaces_link: bool,
}

impl Reading {
    pub(crate) fn values(&self, role: Role) -> impl Iterator<Item = &Value> {
        self.uses.iter().filter(move |(used, _)| *used == role).map(|(_, value)| value)
    }

    /// What a deed is done to, for an explanation.
    pub(crate) fn target(&self, deed: Deed) -> String {
        let operands: Vec<_> = self.operands.iter().map(|operand| &*operand.text).collect();
        match deed {
            Deed::Unseen => self.name.clone(),
            _ if operands.is_empty() => format!("whatever `{}` is set up to act on", self.name),
            _ => format!("{} (through `{}`)", operands.join(" "), self.name),
        }
    }
}

pub(crate) fn read(program: &str, mut arguments: &[Value]) -> Reading {
    let unversioned = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let mut node =
        PROGRAMS.subcommands.get(program).or(PROGRAMS.subcommands.get(unversioned)).unwrap_or(&NO_ROWS);
    let mut reading = Reading {
        name: program.into(),
        row: &UNLISTED,
        uses: Vec::new(),
        operands: Vec::new(),
        rest: Vec::new(),
        is_uncertain: false,
        has_unknown_subcommand: false,
        replaces_link: false,
    };
    while let Some((subcommand, rest)) = node.subcommand(arguments, &mut reading) {
        (node, arguments) = (subcommand, rest);
    }
    let roles = || node.rows.iter().flat_map(|row| row.operands);
    if let (true, Some(row)) = (roles().any(|role| *role == Role::Expression), node.rows.first()) {
        return Reading {
            row,
            uses: vec![(Role::Expression, Value::default())],
            rest: arguments.into(),
            ..reading
        };
    }
    let scan = node.scan(arguments, roles().any(|role| role.takes_the_rest()));
    let fits = |row: &&Row| {
        scan.operands.len() >= row.min_operands && (row.when.is_empty() || scan.has_one_of(row.when))
    };
    reading.row = node.rows.iter().copied().find(fits).unwrap_or(&UNLISTED);
    if reading.row.does.is_some()
        && matches!(arguments, [only] if matches!(&*only.text, "--help" | "--version"))
    {
        reading.row = &UNLISTED;
    }
    reading.is_uncertain |= scan.has_unknown_option && node.rows.iter().any(|row| row.can_change());
    reading.replaces_link = scan.has_one_of(reading.row.replaces_link);
    reading.uses.extend(scan.values);
    reading.operands = scan.operands;
    reading.assign_roles();
    reading
}

impl Reading {
    fn assign_roles(&mut self) {
        let mut roles = self.row.operands;
        let mut operands = self.operands.as_slice();
        // `grep -e a b` and `python -c a b`: an option has taken the place of the first operand.
        if let [first, others @ ..] = roles
            && first.is_instruction()
        {
            if self.uses.iter().any(|(role, _)| role.is_instruction()) {
                roles = others;
            } else if let (Role::Script(_), []) = (first, operands) {
                self.uses.push((*first, Value::new("-")));
            }
        }
        // BSD's `sed -i ''`.
        if self.row.operands.first() == Some(&Role::Code(Language::Sed)) && operands.len() > 2 {
            operands = operands.strip_prefix(&[Value::default()]).unwrap_or(operands);
        }
        if self.uses.last().is_some_and(|(role, _)| *role == Role::Command) {
            self.rest = operands.into();
            return;
        }
        let last = self.row.last.filter(|last| self.uses.iter().all(|(role, _)| role != last));
        let last = last
            .map(|role| (role, if operands.len() > 1 { operands.split_off_last().cloned() } else { None }));
        for (index, operand) in operands.iter().enumerate() {
            let role = roles.get(index).or(roles.last()).copied().unwrap_or(Role::Mention);
            self.uses.push((role, operand.clone()));
            if role.takes_the_rest() {
                self.rest = operands.iter().skip(index + 1).cloned().collect();
                if matches!(role, Role::Command | Role::Package | Role::Batch) {
                    break;
                }
            }
        }
        self.uses.extend(last.map(|(role, value)| (role, value.unwrap_or(Value::new(".")))));
    }
}

impl Role {
    /// Whether the arguments after it are no longer the program's own options.
    fn takes_the_rest(self) -> bool {
        matches!(
            self,
            Self::Command
                | Self::Package
                | Self::Batch
                | Self::Code(Language::Shell)
                | Self::Script(Language::Shell | Language::Other)
        )
    }

    /// Whether it tells the program what to do, so that it is needed only once.
    fn is_instruction(self) -> bool {
        matches!(self, Self::Pattern | Self::PatternFile | Self::Code(_) | Self::Script(_) | Self::Command)
    }

    fn only_reads(self) -> bool {
        matches!(
            self,
            Self::Text
                | Self::Pattern
                | Self::PatternFile
                | Self::List
                | Self::Mention
                | Self::Read
                | Self::Search
                | Self::Revision
        )
    }
}

impl Row {
    fn can_change(&self) -> bool {
        let roles = self.operands.iter().chain(self.options.iter().map(|(_, role)| role));
        self.does.is_some() || self.touches.is_some() || roles.copied().any(|role| !role.only_reads())
    }
}

#[derive(Default)]
struct Node {
    rows: Vec<&'static Row>,
    subcommands: BTreeMap<&'static str, Node>,
}

/// Arguments sorted into options and operands.
#[derive(Default)]
struct Scan<'a> {
    long: Vec<&'a str>,
    short: Vec<char>,
    values: Vec<(Role, Value)>,
    operands: Vec<Value>,
    has_unknown_option: bool,
}

impl Scan<'_> {
    /// Many programs accept the start of a long option for the whole.
    fn has_one_of(&self, options: &str) -> bool {
        options.split(' ').any(|option| {
            self.long.iter().any(|given| {
                option == *given || (given.starts_with("--") && given.len() > 2 && option.starts_with(given))
            }) || matches!(option.as_bytes(), [b'-', letter] if self.short.contains(&char::from(*letter)))
        })
    }
}

impl Node {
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
    fn subcommand<'a>(
        &self,
        mut arguments: &'a [Value],
        reading: &mut Reading,
    ) -> Option<(&Self, &'a [Value])> {
        let mut values = Vec::new();
        let mut has_skipped = false;
        while !self.subcommands.is_empty() {
            let scan = self.scan(arguments, true);
            let (before, from_name) = arguments.split_at(arguments.len() - scan.operands.len());
            let (name, rest) = from_name.split_first()?;
            values.extend(scan.values);
            if let Some(node) = self.subcommands.get(&*name.text) {
                reading.name = format!("{} {}", reading.name, name.text);
                reading.uses.append(&mut values);
                reading.is_uncertain |= has_skipped || scan.has_unknown_option;
                return Some((node, rest));
            }
            // It may be the value of an option that the table does not list, or rustup's `+nightly`.
            let follows_option = before.last().is_some_and(|last| last.text.starts_with('-'));
            reading.has_unknown_subcommand |=
                name.text.starts_with(UNKNOWN) && !follows_option && !has_skipped;
            if has_skipped || !(follows_option || name.text.starts_with('+')) {
                break;
            }
            (arguments, has_skipped) = (rest, true);
        }
        None
    }

    fn role_of(&self, option: &str) -> Option<Role> {
        let mut options = self.rows.iter().flat_map(|row| row.options);
        options.find(|(names, _)| names.split(' ').any(|name| name == option)).map(|(_, role)| *role)
    }

    fn scan<'a>(&self, arguments: &'a [Value], stops_at_operand: bool) -> Scan<'a> {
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
                scan.long.push(name);
                (self.role_of(name).or(attached.map(|_| Role::Mention)), attached)
            } else {
                self.cluster(text, &mut scan)
            };
            let Some(role) = role else { continue };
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
            scan.short.push(letter);
            if let Some(role) = self.role_of(&format!("-{letter}")) {
                return (Some(role), Some(letters.as_str()).filter(|value| !value.is_empty()));
            }
        }
        (None, None)
    }
}
