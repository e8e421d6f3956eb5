//! hobble as its users run it, judged from outside. One binary, so that the suite links once.

#![cfg(test)]

mod acp;
mod attempts;
mod audit;
mod authoring;
mod auto;
mod backends;
mod canaries;
mod chat;
mod claude_containment;
mod claude_everyday;
mod claude_everyday_containment;
mod claude_install;
mod claude_login;
mod claude_policy;
mod claude_work;
mod codex_containment;
mod codex_everyday;
mod codex_setup;
mod codex_work;
mod dashboard;
mod doctor;
mod exec;
mod grants;
mod graphs;
mod hints;
mod host_questions;
mod kit;
mod limits;
mod network;
mod plain_commands;
mod ports;
mod projects;
mod questions;
mod runs;
mod secret_files;
mod settings;
mod store;
mod terminals;
mod triggers;
mod undo;
mod undo_authors;
mod views;
mod workflows;
mod worktrees;
