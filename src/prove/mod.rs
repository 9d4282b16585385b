//! Evidence about users' own commands.
