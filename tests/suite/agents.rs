//! Hooks and set-up.
