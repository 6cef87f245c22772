//! The values of `--arg`, `--grid` and `--rescue`, and buffers as they are shown afterwards.

use std::{fmt::Display, str::FromStr};

use anyhow::{Context, bail, ensure};
use bytemuck::Pod;
use half::{bf16, f16};
use itertools::Itertools;
use serde_bytes::ByteBuf;

use super::{
    collection::CollectionType,
    job::{Argument, Rescue},
};

pub(crate) const ARGUMENT_HELP: &str = "The next argument: a scalar such as u32=5, a buffer such as \
    u32[4] (zeros), f32[100]=0.5 (filled) or i16[]=1,2,3, or an empty collection such as Queue<u32>[100]";

const LARGEST_BUFFER_MIB: usize = 256;

/// A type that an argument can have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Element {
    pub(super) name: &'static str,
    pub(super) size: usize,
    parse: fn(&str) -> Option<Vec<u8>>,
    pub(super) show: fn(&[u8]) -> String,
}

const ELEMENTS: [Element; 14] = [
    Element::of::<u8>("u8"),
    Element::of::<u16>("u16"),
    Element::of::<u32>("u32"),
    Element::of::<u64>("u64"),
    Element::of::<u64>("usize"),
    Element::of::<i8>("i8"),
    Element::of::<i16>("i16"),
    Element::of::<i32>("i32"),
    Element::of::<i64>("i64"),
    Element::of::<i64>("isize"),
    Element::of::<f16>("f16"),
    Element::of::<bf16>("bf16"),
    Element::of::<f32>("f32"),
    Element::of::<f64>("f64"),
];

impl Element {
    const fn of<T: Pod + FromStr + Display>(name: &'static str) -> Self {
        Self {
            name,
            size: size_of::<T>(),
            parse: |text| Some(bytemuck::bytes_of(&text.parse::<T>().ok()?).into()),
            show: |bytes| bytemuck::pod_read_unaligned::<T>(bytes).to_string(),
        }
    }

    pub(super) fn named(name: &str) -> anyhow::Result<Self> {
        let found = ELEMENTS.into_iter().find(|element| element.name == name);
        found.with_context(|| {
            let known = ELEMENTS.map(|element| element.name).join(" ");
            format!(
                "`{name}` is not a type: write an argument as u32=5 or u32[4], with one of {known}"
            )
        })
    }

    fn encode(self, text: &str) -> anyhow::Result<Vec<u8>> {
        (self.parse)(text.trim())
            .with_context(|| format!("`{text}` is not a value of type {}", self.name))
    }

    /// Each run of equal values in `bytes`, as its length and its value.
    pub(super) fn runs(self, bytes: &[u8]) -> impl Iterator<Item = (usize, String)> {
        bytes
            .chunks_exact(self.size)
            .dedup_with_count()
            .map(move |(count, value)| (count, (self.show)(value)))
    }
}

/// `TYPE=VALUE` for a scalar, or `TYPE[LEN]`, `TYPE[LEN]=FILL` or `TYPE[]=A,B,C` for a buffer, or
/// `NAME<TYPES>[CAPACITY]` for a collection.
#[derive(Clone, Debug)]
pub(crate) struct Typed {
    pub(super) holds: Holds,
    pub(crate) argument: Argument,
}

/// How an argument's bytes are to be shown.
#[derive(Clone, Debug)]
pub(super) enum Holds {
    Elements(Element),
    Entries(CollectionType),
}

impl FromStr for Typed {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        if text.contains('<') {
            let (written, recipe) = CollectionType::parse(text)?;
            return Ok(Self {
                holds: Holds::Entries(written),
                argument: Argument::Collection(recipe),
            });
        }
        let (head, values) = split(text, '=');
        let (name, len) = split(head, '[');
        let element = Element::named(name)?;
        let argument = match len {
            Some(len) => {
                buffer(element, len.strip_suffix(']').context("the `[` is not closed")?, values)?
            }
            None => {
                let value =
                    values.with_context(|| format!("a scalar needs a value, as in {name}=1"))?;
                Argument::Value(ByteBuf::from(element.encode(value)?))
            }
        };
        Ok(Self { holds: Holds::Elements(element), argument })
    }
}

fn buffer(element: Element, len: &str, values: Option<&str>) -> anyhow::Result<Argument> {
    let listed: Vec<_> =
        values.unwrap_or("0").split(',').map(|value| element.encode(value)).try_collect()?;
    let len = match (len.trim(), values) {
        ("", None) => {
            bail!("a buffer needs a length or values, as in {0}[4] or {0}[]=1,2", element.name)
        }
        ("", Some(_)) => listed.len(),
        (len, _) => len.parse().ok().with_context(|| format!("`{len}` is not a length"))?,
    };
    ensure!(
        len <= (LARGEST_BUFFER_MIB << 20) / element.size,
        "a buffer can have at most {LARGEST_BUFFER_MIB} MiB"
    );
    let bytes = match listed.as_slice() {
        [fill] => fill.repeat(len),
        all if all.len() == len => all.concat(),
        some => bail!("{} values are listed for a length of {len}: give one, or all", some.len()),
    };
    Ok(Argument::Buffer { bytes: ByteBuf::from(bytes), len })
}

/// `ARG[+OFFSET][=VALUE]` or `ARG[+OFFSET]=FIRST..END`, where arguments count from 1.
impl FromStr for Rescue {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let parse = || {
            let (word, values) = split(text, '=');
            let (position, offset) = split(word, '+');
            let values = values.unwrap_or("0");
            let (first, last) = match values.split_once("..") {
                Some((first, end)) => {
                    (first.parse().ok()?, end.parse::<u32>().ok()?.checked_sub(1)?)
                }
                None => (values.parse().ok()?, values.parse().ok()?),
            };
            (first <= last).then_some(Self {
                argument: position.parse::<usize>().ok()?.checked_sub(1)?,
                offset: offset.unwrap_or("0").parse().ok()?,
                values: first..=last,
            })
        };
        parse().context(
            "write ARG[+OFFSET][=VALUE], such as 1 or 2+4=0..32, where the first argument is 1",
        )
    }
}

/// `X[,Y[,Z]]`.
pub(crate) fn sides(text: &str) -> anyhow::Result<[u32; 3]> {
    let sides: Option<Vec<u32>> =
        text.split(',').map(|side| side.trim().parse().ok().filter(|&side| side > 0)).collect();
    let padded = sides.and_then(|sides| sides.into_iter().pad_using(3, |_| 1).collect_array());
    padded.context("write one to three numbers from 1 up, such as 256 or 8,8")
}

fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator)
        .map_or((text.trim(), None), |(head, tail)| (head.trim(), Some(tail.trim())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_become_their_bytes() {
        for (text, expected) in [
            ("u32=5", Argument::value(5_u32)),
            ("i8=-128", Argument::value(i8::MIN)),
            ("f16=1.5", Argument::value(f16::from_f32(1.5))),
            ("u64[2]", Argument::buffer(&[0_u64; 2])),
            ("u8[0]", Argument::buffer::<u8>(&[])),
            ("f32[3]=0.5", Argument::buffer(&[0.5_f32; 3])),
            ("i16[] = 1, -2", Argument::buffer(&[1_i16, -2])),
            ("u8[2]=3,4", Argument::buffer(&[3_u8, 4])),
        ] {
            assert_eq!(text.parse::<Typed>().unwrap().argument, expected, "{text}");
        }
    }

    #[test]
    fn bad_arguments_say_what_is_wrong() {
        for (text, expected) in [
            ("5", "`5` is not a type"),
            ("u32", "needs a value"),
            ("u8=256", "`256` is not a value of type u8"),
            ("u32[4", "not closed"),
            ("u32[]", "needs a length or values"),
            ("u32[-1]", "`-1` is not a length"),
            ("u32[3]=1,2", "2 values are listed for a length of 3"),
            ("u64[18446744073709551615]", "at most 256 MiB"),
        ] {
            let message = text.parse::<Typed>().unwrap_err().to_string();
            assert!(message.contains(expected), "{text}: {message}");
        }
    }

    #[test]
    fn a_rescue_names_a_word_and_its_values() {
        let rescue = |argument, offset, values| Some(Rescue { argument, offset, values });
        assert_eq!("1".parse().ok(), rescue(0, 0, 0..=0));
        assert_eq!("2+4=0..32".parse().ok(), rescue(1, 4, 0..=31));
        assert_eq!("1=4294967295".parse().ok(), rescue(0, 0, u32::MAX..=u32::MAX));
        for bad in ["", "0", "1+", "1=3..3", "lock"] {
            assert!(bad.parse::<Rescue>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_shape_has_one_to_three_sides() {
        assert_eq!(sides("8, 4").unwrap(), [8, 4, 1]);
        assert!(["", "0", "1,2,3,4", "8x8"].into_iter().all(|text| sides(text).is_err()));
    }

    #[test]
    fn equal_neighbours_form_a_run() {
        let runs: Vec<_> =
            Element::named("i16").unwrap().runs(bytemuck::cast_slice(&[7_i16, 7, -1])).collect();
        assert_eq!(runs, [(2, "7".into()), (1, "-1".into())]);
    }
}
