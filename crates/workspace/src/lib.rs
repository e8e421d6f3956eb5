//! Workspaces, restore points and undo.
