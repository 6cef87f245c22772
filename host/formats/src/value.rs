//! An argument of a kernel or the contents of a buffer, and how C lays it out in bytes.

use serde::{Deserialize, Serialize};

/// The size of a `CUtensorMap`.
pub const TENSOR_MAP_BYTES: u64 = 128;
const TENSOR_MAP_ALIGNMENT: u64 = 64;

/// Numbers, a pointer, or a structure of those.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[expect(missing_docs, reason = "the variants for numbers are named after their types")]
pub enum Value {
    U8(Numbers<u8>),
    U16(Numbers<u16>),
    U32(Numbers<u32>),
    U64(Numbers<u64>),
    I32(Numbers<i32>),
    I64(Numbers<i64>),
    F32(Numbers<f32>),
    F64(Numbers<f64>),
    /// So many bytes of zeros.
    Zeros(u32),
    /// So many bytes that the checker is to make up.
    Unknown(u32),
    Pointer(Pointer),
    TensorMap {
        /// Where its tensor starts.
        tensor: Option<Pointer>,
        /// What one copy moves.
        box_bytes: u32,
    },
    /// Fields in order, each aligned as in C.
    Struct(Vec<Self>),
}

/// One number, or an array.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a number that fits its type, or a list of such numbers")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Numbers<T> {
    One(T),
    Many(Vec<T>),
}

/// An address in one of a launch's allocations.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Pointer {
    /// The allocation's name.
    pub to: String,
    /// In bytes.
    #[serde(default)]
    pub offset: u64,
    /// The length that follows it if the parameter is a Rust slice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub len: Option<u64>,
}

/// A part of a [`Value`] that has no parts of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leaf<'a> {
    /// As the GPU has them, with the low byte of a number first.
    Bytes(Vec<u8>),
    /// So many bytes of zeros.
    Zeros(u32),
    /// So many bytes that are not known.
    Unknown(u32),
    /// It takes eight bytes.
    Pointer(&'a Pointer),
    /// The start of a tensor map whose copies move so many bytes.
    Box(u32),
}

/// Where the parts of a [`Value`] lie. Padding has no leaf.
#[derive(Debug)]
pub struct Layout<'a> {
    /// In bytes, with the padding at its end.
    pub size: u64,
    /// Of its start.
    pub alignment: u64,
    /// Each with its offset.
    pub leaves: Vec<(u64, Leaf<'a>)>,
}

impl Value {
    /// Its bytes and pointers.
    pub fn layout(&self) -> Layout<'_> {
        let of = |size, alignment, leaf: Option<_>| {
            let leaves = leaf.map(|leaf| (0, leaf)).into_iter().collect();
            Layout { size, alignment, leaves }
        };
        match self {
            Self::U8(numbers) => numbers.layout(u8::to_le_bytes),
            Self::U16(numbers) => numbers.layout(u16::to_le_bytes),
            Self::U32(numbers) => numbers.layout(u32::to_le_bytes),
            Self::U64(numbers) => numbers.layout(u64::to_le_bytes),
            Self::I32(numbers) => numbers.layout(i32::to_le_bytes),
            Self::I64(numbers) => numbers.layout(i64::to_le_bytes),
            Self::F32(numbers) => numbers.layout(f32::to_le_bytes),
            Self::F64(numbers) => numbers.layout(f64::to_le_bytes),
            &Self::Zeros(size) => of(size.into(), 1, Some(Leaf::Zeros(size))),
            &Self::Unknown(size) => of(size.into(), 1, Some(Leaf::Unknown(size))),
            Self::Pointer(pointer) => of(8, 8, Some(Leaf::Pointer(pointer))),
            Self::TensorMap { tensor, box_bytes } => {
                let mut map =
                    of(TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT, tensor.as_ref().map(Leaf::Pointer));
                map.leaves.push((0, Leaf::Box(*box_bytes)));
                map
            }
            Self::Struct(fields) => {
                let mut whole = of(0, 1, None);
                for Layout { size, alignment, leaves } in fields.iter().map(Self::layout) {
                    let start = whole.size.next_multiple_of(alignment);
                    whole.leaves.extend(leaves.into_iter().map(|(at, leaf)| (start + at, leaf)));
                    (whole.size, whole.alignment) = (start + size, whole.alignment.max(alignment));
                }
                Layout { size: whole.size.next_multiple_of(whole.alignment), ..whole }
            }
        }
    }
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        Self::U8(Numbers::Many(bytes))
    }
}

impl<T: Copy> Numbers<T> {
    fn layout<const SIZE: usize>(&self, to_bytes: impl Fn(T) -> [u8; SIZE]) -> Layout<'static> {
        let numbers = match self {
            Self::One(number) => std::slice::from_ref(number),
            Self::Many(numbers) => numbers,
        };
        let bytes: Vec<_> = numbers.iter().copied().flat_map(to_bytes).collect();
        let size = bytes.len() as u64;
        Layout { size, alignment: SIZE as u64, leaves: vec![(0, Leaf::Bytes(bytes))] }
    }
}

impl<T: Copy> From<Vec<T>> for Numbers<T> {
    fn from(numbers: Vec<T>) -> Self {
        if let [only] = numbers[..] { Self::One(only) } else { Self::Many(numbers) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_structure_is_padded_as_in_c() {
        let json = r#"{"struct": [{"u8": 1}, {"pointer": {"to": "x"}}, {"unknown": 2}, {"i32": [-1, 2]}, {"u16": 3}]}"#;
        let value: Value = serde_json::from_str(json).unwrap();
        let Layout { size, alignment, leaves } = value.layout();
        assert_eq!((size, alignment), (32, 8));
        assert_eq!(leaves.iter().map(|leaf| leaf.0).collect::<Vec<_>>(), [0, 8, 16, 20, 28]);
        assert_eq!(leaves[3].1, Leaf::Bytes(vec![255, 255, 255, 255, 2, 0, 0, 0]));
    }
}
