//! Finds deadlocks and missing fences in SASS listings.
