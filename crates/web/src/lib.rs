//! The dashboard. It reads and acts only through the engine.
//!
//! A request passes `http`, then `access`, and only then reaches `routes`. The page itself is in `../page`.

#![forbid(unsafe_code)]

mod access;
mod actions;
mod assets;
mod cards;
mod compatible;
mod error;
mod http;
mod keys;
mod link;
mod routes;
mod server;
mod streams;
mod undo;
mod views;

pub use error::WebError;
pub use keys::Keys;
pub use link::Link;
pub use server::{Dashboard, Host};
