//! One table for each family of programs. A program in none of them is unseen code.
//!
//! To add a command, add a row here and a line to a file in `tests/cases`. List every option that takes a value
//! and could be mistaken for an operand.

mod agents;
mod archives;
mod build;
mod databases;
mod files;
mod forges;
mod git;
mod javascript;
mod network;
mod php;
mod python;
mod secrets;
mod services;
mod shells;
mod system;
mod text;

pub(crate) use javascript::program_of_package;

use super::Row;

/// Each family's title in the manual, and its rows.
pub(super) const ALL: &[(&str, &[Row])] = &[
    ("Files", files::ROWS),
    ("Text", text::ROWS),
    ("Archives", archives::ROWS),
    ("Shells, interpreters and wrappers", shells::ROWS),
    ("Version control", git::ROWS),
    ("GitHub and GitLab", forges::ROWS),
    ("Network clients", network::ROWS),
    ("JavaScript", javascript::ROWS),
    ("Python", python::ROWS),
    ("PHP frameworks", php::ROWS),
    ("Other languages and build tools", build::ROWS),
    ("Databases", databases::ROWS),
    ("Containers, clouds and deployment", services::ROWS),
    ("The machine", system::ROWS),
    ("Keyrings and secret stores", secrets::ROWS),
    ("Agents", agents::ROWS),
];
