//! The authenticated log of a run.
