//! Shared state. What holds on both stores is tested on both, by the same code.

mod addresses;
mod claims;
mod enforcement;
mod facts;
mod histories;
mod leases;
mod library;
mod locks;
mod machine;
mod once;
mod pooler;
mod server;
mod update;
