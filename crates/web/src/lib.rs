//! The dashboard. It reads and acts only through the engine.
//!
//! A request passes the limits in `connection` and the checks in `access` before `routes` hands it on.
//! The page itself is in `../page`.

#![forbid(unsafe_code)]

mod access;
mod actions;
mod assets;
mod background;
mod cards;
mod compatible;
mod connection;
mod devices;
mod diff;
mod error;
mod inbox;
mod keys;
mod link;
mod listeners;
mod request;
mod response;
mod routes;
mod server;
mod storage;
mod streams;
mod task;
mod undo;
mod views;

pub use devices::{Device, Devices};
pub use error::WebError;
pub use keys::Keys;
pub use link::Link;
pub use server::{Dashboard, Host};
