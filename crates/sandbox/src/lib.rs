//! Kernel sandboxes, their proxy and their proof.
