//! Runs the Rust examples of the manual as doctests. Its commands are run by `host/tests/cli/docs.rs`.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));
