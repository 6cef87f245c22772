//! Turns bytes into text: UTF-8, or the encoding that a byte order mark names.

use std::{borrow::Cow, io, path::Path};

/// The text, without its byte order mark. What is malformed becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The [decoded](decode) text of a file.
///
/// # Errors
///
/// If the file cannot be read.
pub fn read(path: &Path) -> io::Result<String> {
    Ok(decode(&fs_err::read(path)?).into_owned())
}
