//! The error of a collection with no room.

use core::{error::Error, fmt};

/// There was no room for the value, so here it is again. The collection is as it was.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Full<T>(pub T);

impl<T> fmt::Debug for Full<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Full").finish_non_exhaustive()
    }
}

impl<T> fmt::Display for Full<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no room for the value: take some out, or give a larger capacity or heap")
    }
}

impl<T> Error for Full<T> {}
