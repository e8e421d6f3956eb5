//! The test kit: a machine of each test's own, the pinned CLIs, the vendors' hosts and scripted servers.

mod authority;
mod browser;
mod clis;
pub(crate) mod codex;
mod compare;
mod isolation;
mod model;
mod player;
mod registry;
pub(crate) mod rules;
mod screen;
mod servers;
mod terminal;
mod vendor;
mod world;

pub(crate) use authority::write_identity;
pub(crate) use browser::Browser;
pub(crate) use compare::compare;
pub(crate) use isolation::{as_every_user, as_normal_user, shared};
pub(crate) use model::{Log, Model, bash, edits, reads, reply, tool, turns_in, writes};
pub(crate) use player::Caller;
pub(crate) use registry::Registry;
pub(crate) use screen::Screen;
pub(crate) use servers::{Site, accept_tls, serve_tls};
pub(crate) use terminal::Terminal;
pub(crate) use vendor::Vendors;
pub(crate) use world::{CLAUDE, HOBBLE, HOME, Outcome, PROJECT, World, present, read, write};
