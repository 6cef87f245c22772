//! Puts a wait into words.

use super::{Arrivals, Awaited, Phase, Place, PolledValue};
use crate::wording;

/// What a report calls the things in memory that threads wait on.
pub(crate) trait Names {
    fn mbarrier(&self, offset: u32) -> String;
    fn word(&self, place: Place) -> String;
}

impl Awaited {
    /// What follows "warp 0 waits".
    pub(crate) fn describe(self, names: &impl Names) -> String {
        match self {
            Self::Barrier { id: Some(id), arrivals, .. } => {
                format!("at barrier {id}{}", arrivals.map(so_far).unwrap_or_default())
            }
            Self::Barrier { id: None, .. } => "at a named barrier".to_owned(),
            Self::Mbarrier { offset: Some(offset), phase } => {
                on_mbarrier(&names.mbarrier(offset), phase)
            }
            Self::Mbarrier { offset: None, .. } => "on an mbarrier".to_owned(),
            Self::Uninitialised { offset } => {
                format!("on {}, which is not initialised", names.mbarrier(offset))
            }
            Self::Cluster(arrivals) => {
                format!("at the cluster's barrier{}", arrivals.map(so_far).unwrap_or_default())
            }
            Self::Lanes(missing) => {
                format!("at a warp sync, vote or shuffle for {}", wording::lanes(missing))
            }
            Self::Reconvergence => "for the warp's other lanes".to_owned(),
            Self::Warpgroup => "at a matrix instruction for the rest of the warpgroup".to_owned(),
            Self::Registers { wanted: Some(wanted), owned: Some(owned), free } => {
                let left = free.map(|free| format!(", with {free} left in the block's pool"));
                format!(
                    "to go from {owned} registers a thread to {wanted}{}",
                    left.unwrap_or_default()
                )
            }
            Self::Registers { .. } => "for registers".to_owned(),
            Self::TensorMemory(Some([wanted, free])) => {
                format!("for {wanted} columns of tensor memory, with {free} free")
            }
            Self::TensorMemory(None) => "for tensor memory".to_owned(),
            Self::Word { place, contents, is_bounded } => {
                let limit = if is_bounded { ", up to a limit," } else { "" };
                let word = place.map_or_else(|| "a word".to_owned(), |it| names.word(it));
                format!("in a spin{limit} on {word}{}", contents.map(holding).unwrap_or_default())
            }
            Self::Nothing => "in a loop that reads nothing".to_owned(),
        }
    }
}

fn so_far(Arrivals { arrived, expected, is_lower_bound }: Arrivals) -> String {
    let at_least = if is_lower_bound { "at least " } else { "" };
    format!(", which has {at_least}{arrived} of {expected} threads")
}

fn on_mbarrier(name: &str, phase: Option<Phase>) -> String {
    let Some(Phase { number, is_only_parity, arrived, expected, owed }) = phase else {
        return format!("on {name}");
    };
    let phase = match (is_only_parity, number) {
        (false, _) => format!("phase {number} of {name}, which"),
        (true, 0) => format!("{name}, whose even phase"),
        (true, _) => format!("{name}, whose odd phase"),
    };
    let bytes = match owed {
        0 => String::new(),
        1.. => format!(" and is owed {owed} bytes"),
        _ => format!(" and {} bytes more than it expects", owed.unsigned_abs()),
    };
    format!("on {phase} has {arrived} of {expected} arrivals{bytes}")
}

fn holding(contents: PolledValue) -> String {
    let number = contents.value();
    let shown = if number < 1 << 16 { number.to_string() } else { format!("{number:#x}") };
    match contents {
        PolledValue::InMemory(_) => format!(", which holds {shown}"),
        PolledValue::InRegister(_) => format!(", last read as {shown}"),
    }
}
