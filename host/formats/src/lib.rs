//! Reads the structure of PTX, fatbins, cubins and recordings, for warplock's other crates. Any release may change it.

pub mod cubin;
pub mod fatbin;
pub mod launch;
mod piece;
pub mod ptx;
pub mod recording;
pub mod text;
pub mod value;

pub use piece::{Piece, pieces};
