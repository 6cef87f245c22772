//! Reads the structure of PTX, fatbins and cubins, for warplock's other crates. Any release may change it.

pub mod cubin;
pub mod fatbin;
mod piece;
pub mod ptx;
pub mod text;

pub use piece::{Piece, pieces};
