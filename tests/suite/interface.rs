//! What programs rely on.
