//! The `warplock` command.

fn main() {}
