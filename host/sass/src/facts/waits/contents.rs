//! What a word holds while only the thread that is followed writes to it.

use crate::facts::values::EventId;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Contents {
    pub number: Option<u64>,
    last_change: Option<EventId>,
    /// Whether the thread has gone back in the code between two changes, as it may once in a round.
    has_wrapped: bool,
}

impl Contents {
    pub(super) fn new(number: Option<u64>) -> Self {
        Self { number, last_change: None, has_wrapped: false }
    }

    pub(super) fn is_changed(self) -> bool {
        self.last_change.is_some()
    }

    /// A thread that goes back twice is counting in the word, and its number is not followed.
    pub(super) fn change(&mut self, event: EventId, number: Option<u64>) {
        let wraps = self.last_change >= Some(event);
        self.number = number.filter(|_| !(wraps && self.has_wrapped));
        self.has_wrapped |= wraps;
        self.last_change = Some(event);
    }
}
