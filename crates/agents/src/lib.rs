//! The runtimes that do a node's work.
