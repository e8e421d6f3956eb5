//! Finds a command's row, and gives each argument its role.

use super::index::{Node, Scan};
use super::{Language, Role, Row, help, unseen};
use crate::effect::Deed;
use crate::shell::Value;
use crate::wildcard::matches_any;

static UNLISTED: Row = unseen("");

/// A command as its row reads it.
pub(crate) struct Reading {
    /// The program and its subcommands.
    pub name: String,
    pub row: &'static Row,
    /// The values of options, then the operands.
    pub uses: Vec<(Role, Value)>,
    pub operands: Vec<Value>,
    /// The options that take no value.
    pub flags: Vec<String>,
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
        let target = match deed {
            Deed::Unseen => return self.name.clone(),
            Deed::InstallDeclared => "the packages that the project lists",
            _ if !operands.is_empty() => &operands.join(" "),
            Deed::ChangeRef | Deed::LoseHistory => "saved work",
            Deed::PushBranch | Deed::OpenPullRequest => "the branch in hand",
            Deed::Install => "the project's packages",
            Deed::InstallOutside => "this machine's tools",
            Deed::Database | Deed::Query(_) => "the database that its settings name",
            Deed::Deploy | Deed::Send | Deed::ForcePush => "the service that its settings name",
            Deed::ShowLogin => "a stored login",
            Deed::Containers | Deed::System | Deed::GainPrivilege => "this machine",
            _ => return format!("`{}`", self.name),
        };
        format!("{target} (through `{}`)", self.name)
    }
}

pub(crate) fn read(program: &str, arguments: &[Value]) -> Reading {
    let mut reading = Reading {
        name: program.into(),
        row: &UNLISTED,
        uses: Vec::new(),
        operands: Vec::new(),
        flags: Vec::new(),
        rest: Vec::new(),
        is_uncertain: false,
        has_unknown_subcommand: false,
        replaces_link: false,
    };
    let (mut node, mut remaining, mut leading) = (Node::program(program), arguments, Scan::default());
    if let Some(row) = node.rows.first()
        && let [role @ (Role::Expression | Role::PowerShell)] = row.operands
    {
        return Reading { row, uses: vec![(*role, Value::default())], rest: arguments.into(), ..reading };
    }
    let mut above = Vec::new();
    while let Some((subcommand, rest)) = node.subcommand(remaining, &mut leading, &mut reading) {
        above.push((node, remaining));
        (node, remaining) = (subcommand, rest);
    }
    let asks_for_help = help::is_asked_for(program, arguments, remaining);
    // A subcommand that none of its own rows fits is read by the rows of the command above it.
    let scan = loop {
        let mut roles = node.rows.iter().flat_map(|row| row.operands);
        let mut scan = node.scan(remaining, roles.any(|role| role.takes_the_rest()));
        scan.flags.extend(leading.flags.iter().cloned());
        match (node.rows.iter().find(|row| row.fits(&scan, &leading)), above.pop()) {
            (Some(row), _) => {
                reading.row = if asks_for_help && (row.does.is_some() || row.touches.is_some()) {
                    &UNLISTED
                } else {
                    row
                };
                break scan;
            }
            (None, Some(parent)) => (node, remaining) = parent,
            (None, None) => break scan,
        }
    };
    reading.is_uncertain |= scan.has_unknown_option && node.rows.iter().any(|row| row.can_change());
    reading.replaces_link = scan.has_one_of(reading.row.replaces_link);
    reading.uses.extend(scan.values);
    reading.operands = scan.operands;
    reading.flags = scan.flags;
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
        if let ([Role::Template], []) = (roles, operands) {
            self.uses.push((Role::Template, Value::default()));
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
                if matches!(role, Role::Command | Role::Package | Role::Batch | Role::Words | Role::Template)
                {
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
        use Language::{JavaScript, Python, Scripting, Shell};
        matches!(
            self,
            Self::Command | Self::Package | Self::Batch | Self::Words | Self::Template | Self::Tool
        ) || matches!(self, Self::Code(Shell) | Self::Script(Shell | Python | JavaScript | Scripting))
    }

    /// Whether it tells the program what to do, so that it is needed only once.
    fn is_instruction(self) -> bool {
        matches!(self, Self::Pattern | Self::PatternFile | Self::Code(_) | Self::Script(_) | Self::Command)
    }

    fn only_reads(self) -> bool {
        use Role::*;
        matches!(self, Text | Pattern | PatternFile | List | Mention | Read | Search | Revision)
    }
}

impl Row {
    fn fits(&self, scan: &Scan, leading: &Scan) -> bool {
        let is_named = |operand: &Value| matches_any(self.naming, &operand.text);
        (self.min_operands..=self.max_operands).contains(&scan.operands.len())
            && (self.when.is_empty() || scan.has_one_of(self.when))
            && (self.naming.is_empty() || scan.operands.iter().any(is_named))
            && self.only.is_none_or(|options| scan.has_only(options) && leading.has_only(options))
    }

    fn can_change(&self) -> bool {
        let roles = self.operands.iter().chain(self.options.iter().map(|(_, role)| role));
        self.does.is_some() || self.touches.is_some() || roles.copied().any(|role| !role.only_reads())
    }
}
