//! Turns the bytes of a launch into numbers, tensor maps and pointers into named allocations.
//!
//! A cubin gives only the size of each parameter. A word is taken for a pointer if the driver has an allocation there.

use std::{collections::BTreeMap, sync::Mutex};

use rustc_hash::FxHashMap;
use warplock_formats::{
    launch::{Allocation, Launch, Previous},
    value::{Pointer, TENSOR_MAP_BYTES, Value},
};

use crate::{calls::RawLaunch, driver::Region, lock};

const MAP_BYTES: usize = TENSOR_MAP_BYTES as usize;
/// Jobs make a tensor map just before its launch, or once. Past so many, the table starts afresh.
const MOST_TENSOR_MAPS: usize = 1 << 16;
/// Where the driver puts allocations. Other words are not worth asking it about.
const ADDRESSES: std::ops::Range<u64> = 1 << 32..1 << 57;

/// The bytes of the box of each tensor map that the driver has encoded. The key leaves out the map's first word, the
/// tensor's address, which the job may replace.
#[derive(Debug, Default)]
pub(crate) struct TensorMaps(Mutex<FxHashMap<Vec<u8>, u32>>);

impl TensorMaps {
    pub(crate) fn insert(&self, map: &[u8; MAP_BYTES], box_bytes: u32) {
        let mut maps = lock(&self.0);
        if maps.len() >= MOST_TENSOR_MAPS {
            maps.clear();
        }
        maps.insert(map[8..].to_vec(), box_bytes);
    }

    fn box_bytes(&self, rest: &[u8]) -> Option<u32> {
        lock(&self.0).get(rest.get(8..MAP_BYTES)?).copied()
    }
}

/// A launch, and the addresses of the device memory that its pointers lead to.
#[derive(Debug)]
pub(crate) struct Description {
    pub launch: Launch,
    pub targets: BTreeMap<u64, (Pointer, Region)>,
}

pub(crate) struct Describer<'a> {
    tensor_maps: &'a TensorMaps,
    find_region: &'a dyn Fn(u64) -> Option<Region>,
    /// Each is named after its position here.
    regions: Vec<Region>,
    targets: BTreeMap<u64, (Pointer, Region)>,
}

impl<'a> Describer<'a> {
    pub(crate) fn new(
        tensor_maps: &'a TensorMaps,
        find_region: &'a dyn Fn(u64) -> Option<Region>,
    ) -> Self {
        Self { tensor_maps, find_region, regions: Vec::new(), targets: BTreeMap::new() }
    }

    /// `previous` is the kernel that it may overlap.
    pub(crate) fn describe(mut self, raw: &RawLaunch, previous: Option<&RawLaunch>) -> Description {
        let RawLaunch { kernel, configuration, bytes } = raw;
        let arguments =
            kernel.parameters.iter().map(|range| self.argument(&bytes[range.clone()])).collect();
        let allocations = self.regions.iter().enumerate().map(|(index, region)| {
            (name(index), Allocation { bytes: region.bytes, contents: BTreeMap::new() })
        });
        let launch = Launch {
            grid: Some(configuration.grid),
            block: Some(configuration.block),
            cluster: configuration.cluster.or(Some(kernel.cluster)),
            dynamic_shared: Some(configuration.dynamic_shared),
            resident_blocks: None,
            cooperative: configuration.is_cooperative,
            dependent: Some(configuration.is_dependent),
            previous: previous.map(|previous| self.previous(previous)),
            arguments,
            allocations: allocations.collect(),
        };
        Description { launch, targets: self.targets }
    }

    fn previous(&self, RawLaunch { kernel, configuration, bytes }: &RawLaunch) -> Previous {
        let words = (0..).step_by(8).zip(bytes.as_chunks().0);
        let pointers =
            words.filter_map(|(at, &word)| Some((at, self.known(u64::from_le_bytes(word))?.0)));
        Previous {
            kernel: kernel.symbol.clone(),
            code: kernel.cubin.file_name().into(),
            dependent: configuration.is_dependent,
            pointers: pointers.collect(),
        }
    }

    fn argument(&mut self, bytes: &[u8]) -> Value {
        if !bytes.len().is_multiple_of(8) {
            return numbers(bytes);
        }
        let (mut fields, mut start, mut at) = (Vec::new(), 0, 0);
        while let Some(&word) = bytes[at..].first_chunk() {
            let pointer = self.pointer(u64::from_le_bytes(word));
            let is_aligned = at.is_multiple_of(64) && bytes.len().is_multiple_of(64);
            let (field, size) =
                match is_aligned.then(|| self.tensor_maps.box_bytes(&bytes[at..])).flatten() {
                    Some(box_bytes) => {
                        (Some(Value::TensorMap { tensor: pointer, box_bytes }), MAP_BYTES)
                    }
                    None => (pointer.map(Value::Pointer), 8),
                };
            if let Some(field) = field {
                fields.extend(
                    (start < at).then(|| numbers(&bytes[start..at])).into_iter().chain([field]),
                );
                start = at + size;
            }
            at += size;
        }
        fields.extend((start < at).then(|| numbers(&bytes[start..])));
        <[_; 1]>::try_from(fields).map_or_else(Value::Struct, |[only]| only)
    }

    fn pointer(&mut self, address: u64) -> Option<Pointer> {
        if ADDRESSES.contains(&address) && self.known(address).is_none() {
            self.regions.extend((self.find_region)(address));
        }
        let (pointer, region) = self.known(address)?;
        if region.is_on_device {
            self.targets.insert(address, (pointer.clone(), region));
        }
        Some(pointer)
    }

    fn known(&self, address: u64) -> Option<(Pointer, Region)> {
        self.regions.iter().enumerate().find_map(|(index, &region)| {
            let offset =
                address.checked_sub(region.start).filter(|&offset| offset < region.bytes)?;
            Some((Pointer { to: name(index), offset, len: None }, region))
        })
    }
}

fn name(index: usize) -> String {
    format!("a{index}")
}

fn numbers(bytes: &[u8]) -> Value {
    match bytes.as_chunks() {
        (words, []) => {
            Value::I32(words.iter().copied().map(i32::from_le_bytes).collect::<Vec<_>>().into())
        }
        _ => Value::U8(bytes.to_vec().into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{calls::Configuration, kernels::Kernel};

    const START: u64 = 0x7f00_0000_0000;

    fn raw(parameters: &[std::ops::Range<usize>], words: &[u64]) -> RawLaunch {
        let bytes = words.iter().copied().flat_map(u64::to_le_bytes).collect();
        RawLaunch {
            kernel: Kernel::with_parameters("k", parameters),
            configuration: Configuration::default(),
            bytes,
        }
    }

    fn described(maps: &TensorMaps, raw: &RawLaunch, previous: Option<&RawLaunch>) -> Launch {
        let region = Region { start: START, bytes: 4096, is_on_device: true };
        let find = |address| (START..START + 4096).contains(&address).then_some(region);
        Describer::new(maps, &find).describe(raw, previous).launch
    }

    fn pointer(offset: u64) -> Pointer {
        Pointer { to: name(0), offset, len: None }
    }

    #[test]
    fn pointers_that_alias_share_an_allocation_and_other_words_stay_numbers() {
        let raw = raw(&[0..8, 8..32, 32..33], &[START + 16, 7, START + 16, START + 4096, 1]);
        let launch = described(&TensorMaps::default(), &raw, None);
        let fields = vec![
            Value::I32(vec![7, 0].into()),
            Value::Pointer(pointer(16)),
            Value::I32(vec![4096, 0x7f00].into()),
        ];
        assert_eq!(
            launch.arguments,
            [Value::Pointer(pointer(16)), Value::Struct(fields), Value::U8(vec![1].into())]
        );
        assert_eq!(launch.allocations.len(), 1);
    }

    #[test]
    fn a_tensor_map_is_known_with_another_address() {
        let (maps, mut words) = (TensorMaps::default(), [5_u64; 16]);
        maps.insert(&raw(&[], &words).bytes.try_into().unwrap(), 8192);
        words[0] = START;
        let launch = described(&maps, &raw(std::slice::from_ref(&(0..128)), &words), None);
        assert_eq!(
            launch.arguments,
            [Value::TensorMap { tensor: Some(pointer(0)), box_bytes: 8192 }]
        );
    }

    #[test]
    fn the_previous_kernel_keeps_only_the_pointers_that_the_two_may_share() {
        let previous = raw(&[0..8, 8..16], &[START + 8192, START + 32]);
        let launch =
            described(&TensorMaps::default(), &raw(&[0..8, 8..16], &[START, 0]), Some(&previous));
        assert_eq!(launch.previous.unwrap().pointers, [(8, pointer(32))].into());
    }
}
