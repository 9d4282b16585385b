//! `race`, `audit` and `demo`.
