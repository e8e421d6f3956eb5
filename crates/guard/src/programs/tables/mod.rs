//! One table for each family of programs. A program in none of them is unseen code.
//!
//! To add a command, add a row here and a line to a file in `tests/cases`. List every option that takes a value
//! and could be mistaken for an operand.

mod build;
mod files;
mod git;
mod network;
mod packages;
mod services;
mod shells;
mod system;
mod text;

use super::Row;

pub(super) const ALL: &[&[Row]] = &[
    build::ROWS,
    files::ROWS,
    git::ROWS,
    network::ROWS,
    packages::ROWS,
    services::ROWS,
    shells::ROWS,
    system::ROWS,
    text::ROWS,
];
