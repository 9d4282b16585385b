//! Many actors under random kills.
