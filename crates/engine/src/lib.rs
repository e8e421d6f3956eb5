//! Carries out graphs, and reads runs back.
