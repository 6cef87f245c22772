//! A collection as an argument: its type as it is written, and the real one that the child makes of that.

use std::{fmt, str::FromStr};

use anyhow::{Context, bail, ensure};
use bytemuck::Pod;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use warplock_device::collections::{
    AppendBuffer, Collection, HashMap, List, Pool, Queue, Stack, Table,
};
use warplock_gpu::{Gpu, OnGpu, cudarc::driver::DevicePtr};

use super::argument::Element;

const LARGEST_CAPACITY: u32 = 1 << 22;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Kind {
    AppendBuffer,
    HashMap,
    List,
    Pool,
    Queue,
    Set,
    Stack,
    Table,
}

impl Kind {
    const ALL: [Self; 8] = {
        use Kind::*;
        [AppendBuffer, HashMap, List, Pool, Queue, Set, Stack, Table]
    };

    /// The names of its type parameters.
    fn parameters(self) -> &'static [&'static str] {
        match self {
            Self::HashMap | Self::Table => &["K", "V"],
            Self::Set => &["K"],
            _ => &["T"],
        }
    }
}

/// All that a collection's layout depends on in a type: the size of its elements, and their number.
type Shape = (usize, usize);

/// Evaluates `$body` with `$T` as the type of these that has the shape. There is none if none has.
macro_rules! with_type {
    ($shape:expr, $T:ident in [$([$Element:ty; $count:literal]),*] => $body:expr) => {
        match $shape {
            $(shape if shape == (size_of::<$Element>(), $count) => {
                type $T = [$Element; $count];
                $body
            })*
            _ => None,
        }
    };
}

const KEYS: &str = "a key is a 32-bit or 64-bit type, or an array of 8 or 16 bytes of one";

macro_rules! with_key {
    ($shape:expr, $K:ident => $body:expr) => {
        with_type!($shape, $K in [[u32; 1], [u32; 2], [u32; 4], [u64; 1], [u64; 2]] => $body)
    };
}

const VALUES: &str = "a value is any type, or an array of up to four of a 32-bit or 64-bit one";

macro_rules! with_value {
    ($shape:expr, $V:ident => $body:expr) => {
        with_type!($shape, $V in [
            [u8; 1], [u16; 1], [u32; 1], [u32; 2], [u32; 3], [u32; 4], [u64; 1], [u64; 2], [u64; 3], [u64; 4]
        ] => $body)
    };
}

/// An empty collection, as the child is asked to make it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recipe {
    kind: Kind,
    shapes: Vec<Shape>,
    capacity: u32,
}

type Upload = fn(&Gpu, u32) -> warplock_gpu::Result<Box<dyn Passed>>;

impl Recipe {
    pub(super) fn upload(&self, gpu: &Gpu) -> anyhow::Result<Box<dyn Passed>> {
        Ok(self.uploader().context("there is no such collection")?(gpu, self.capacity)?)
    }

    fn uploader(&self) -> Option<Upload> {
        macro_rules! upload {
            ($C:ty, $contents:expr) => {
                Some(
                    (|gpu, capacity| {
                        let collection = gpu.upload_collection(<$C>::with_capacity(capacity))?;
                        Ok(Box::new(Uploaded { collection, contents: $contents }))
                    }) as Upload,
                )
            };
        }
        match (self.kind, self.shapes.as_slice()) {
            (Kind::AppendBuffer, &[shape]) => {
                with_value!(shape, T => upload!(AppendBuffer<T>, values))
            }
            (Kind::List, &[shape]) => with_value!(shape, T => upload!(List<T>, values)),
            (Kind::Pool, &[shape]) => with_value!(shape, T => upload!(Pool<T>, |_| Vec::new())),
            (Kind::Queue, &[shape]) => with_value!(shape, T => upload!(Queue<T>, values)),
            (Kind::Stack, &[shape]) => with_value!(shape, T => upload!(Stack<T>, values)),
            (Kind::Set, &[key]) => with_key!(key, K => upload!(Table<K, ()>, entries)),
            (Kind::HashMap, &[key, value]) => {
                with_key!(key, K => with_value!(value, V => upload!(HashMap<K, V>, entries)))
            }
            (Kind::Table, &[key, value]) => {
                with_key!(key, K => with_value!(value, V => upload!(Table<K, V>, entries)))
            }
            _ => None,
        }
    }
}

/// A collection on the GPU, of whatever type.
pub(super) trait Passed {
    fn address(&self, gpu: &Gpu) -> u64;

    /// The bytes of each entry's key and value, one after another.
    fn contents(self: Box<Self>) -> warplock_gpu::Result<Vec<u8>>;
}

struct Uploaded<C> {
    collection: OnGpu<C>,
    contents: fn(C) -> Vec<u8>,
}

impl<C: Collection> Passed for Uploaded<C> {
    fn address(&self, gpu: &Gpu) -> u64 {
        self.collection.device_ptr(gpu.stream()).0
    }

    fn contents(self: Box<Self>) -> warplock_gpu::Result<Vec<u8>> {
        self.collection.download().map(self.contents)
    }
}

fn values<T: Pod>(collection: impl IntoIterator<Item = T>) -> Vec<u8> {
    bytemuck::cast_slice(&Vec::from_iter(collection)).into()
}

/// In the order of their keys as unsigned numbers, so that every run shows the same.
fn entries<K: Pod + Ord, V: Pod>(collection: impl IntoIterator<Item = (K, V)>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (key, value) in std::collections::BTreeMap::from_iter(collection) {
        bytes.extend_from_slice(bytemuck::bytes_of(&key));
        bytes.extend_from_slice(bytemuck::bytes_of(&value));
    }
    bytes
}

/// `u32` or `[u32; 2]`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Parameter {
    element: Element,
    array: Option<usize>,
}

impl Parameter {
    fn shape(self) -> Shape {
        (self.element.size, self.array.unwrap_or(1))
    }

    fn size(self) -> usize {
        self.element.size * self.array.unwrap_or(1)
    }

    fn show(self, bytes: &[u8]) -> Item {
        let numbers = bytes.chunks_exact(self.element.size).map(self.element.show).collect();
        Item { numbers, is_array: self.array.is_some() }
    }
}

impl FromStr for Parameter {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let text = text.trim();
        let Some(inner) = text.strip_prefix('[') else {
            return Ok(Self { element: Element::named(text)?, array: None });
        };
        let parts = inner.strip_suffix(']').and_then(|inner| inner.split_once(';'));
        let parts = parts.and_then(|(name, count)| Some((name.trim(), count.trim().parse().ok()?)));
        let (name, count) =
            parts.with_context(|| format!("`{text}` is not an array such as [u64; 2]"))?;
        Ok(Self { element: Element::named(name)?, array: Some(count) })
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.array {
            Some(count) => write!(f, "[{}; {count}]", self.element.name),
            None => f.write_str(self.element.name),
        }
    }
}

/// A key or a value, as text.
pub(super) struct Item {
    pub(super) numbers: Vec<String>,
    pub(super) is_array: bool,
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers = self.numbers.join(", ");
        if self.is_array { write!(f, "[{numbers}]") } else { f.write_str(&numbers) }
    }
}

/// `Queue<u32>` or `Table<u32, [u64; 2]>`.
#[derive(Clone, Debug)]
pub(super) struct CollectionType {
    kind: Kind,
    parameters: Vec<Parameter>,
}

impl CollectionType {
    /// `text` is `NAME<TYPES>[CAPACITY]`.
    pub(super) fn parse(text: &str) -> anyhow::Result<(Self, Recipe)> {
        let parts = text
            .split_once('<')
            .and_then(|(name, rest)| Some((name.trim(), rest.split_once('>')?)));
        let (name, (parameters, capacity)) = parts.context("the `<` is not closed")?;
        let Some(kind) = Kind::ALL.into_iter().find(|kind| format!("{kind:?}") == name) else {
            bail!("`{name}` is not a collection: there are {:?}", Kind::ALL.iter().format(", "));
        };
        let usage = format!("{kind:?}<{}>[CAPACITY]", kind.parameters().join(", "));
        let capacity = capacity.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let capacity: u32 = (capacity.and_then(|number| number.trim().parse().ok()))
            .with_context(|| format!("write {usage}, which begins empty"))?;
        ensure!(capacity <= LARGEST_CAPACITY, "a capacity can be at most {LARGEST_CAPACITY}");
        let parameters: Vec<Parameter> = parameters.split(',').map(str::parse).try_collect()?;
        ensure!(parameters.len() == kind.parameters().len(), "write {usage}");

        let shapes = parameters.iter().map(|parameter| parameter.shape()).collect();
        let (this, recipe) = (Self { kind, parameters }, Recipe { kind, shapes, capacity });
        ensure!(recipe.uploader().is_some(), "a {this} cannot be passed: {KEYS}, and {VALUES}");
        Ok((this, recipe))
    }

    /// The entries in what [`Passed::contents`] gave: a value each, or a key and a value.
    pub(super) fn entries<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = Vec<Item>> + 'a {
        let size = self.parameters.iter().map(|parameter| parameter.size()).sum();
        bytes.chunks_exact(size).map(|mut rest| {
            let item =
                |parameter: &Parameter| Some(parameter.show(rest.split_off(..parameter.size())?));
            self.parameters.iter().filter_map(item).collect()
        })
    }
}

impl fmt::Display for CollectionType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}<{}>", self.kind, self.parameters.iter().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_shown_by_their_written_types_and_in_order() {
        let (written, _) = CollectionType::parse(" Table<u32,[ i64;2 ]> [10]").unwrap();
        let table = Table::from_iter([([9_u32], [1, u64::MAX]), ([7], [2, 42])]);
        let bytes = entries(table);
        let shown = written.entries(&bytes).map(|items| items.iter().join(": ")).collect_vec();
        assert_eq!(written.to_string(), "Table<u32, [i64; 2]>");
        assert_eq!(shown, ["7: [2, 42]", "9: [1, -1]"]);
    }

    #[test]
    fn every_collection_can_be_written() {
        for kind in Kind::ALL {
            let text =
                format!("{kind:?}<{}>[0]", kind.parameters().iter().map(|_| "f32").join(","));
            assert_eq!(CollectionType::parse(&text).unwrap().1.kind, kind);
        }
    }

    #[test]
    fn a_bad_collection_says_what_is_wrong() {
        for (text, expected) in [
            ("Vec<u32>[1]", "there are AppendBuffer, HashMap,"),
            ("Queue<u32[1]", "not closed"),
            ("Queue<u32>", "write Queue<T>[CAPACITY]"),
            ("Queue<u32>[2]=1,2", "begins empty"),
            ("Queue<u32>[5000000]", "at most 4194304"),
            ("Table<u32>[1]", "write Table<K, V>[CAPACITY]"),
            ("List<bool>[1]", "`bool` is not a type"),
            ("List<[u32]>[1]", "is not an array"),
            ("Set<u8>[1]", "a Set<u8> cannot be passed: a key is"),
            ("Stack<[u64; 0]>[1]", "cannot be passed"),
        ] {
            let message = CollectionType::parse(text).unwrap_err().to_string();
            assert!(message.contains(expected), "{text}: {message}");
        }
    }
}
