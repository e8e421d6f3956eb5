//! The one path that every action takes.
