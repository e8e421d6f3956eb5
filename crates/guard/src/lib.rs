//! From an action to a verdict.
