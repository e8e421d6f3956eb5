//! From a file to a checked graph, and the scheduler.
