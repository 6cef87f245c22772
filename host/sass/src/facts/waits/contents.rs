//! The value of a word while only the simulated thread writes to it.

use crate::facts::values::EventId;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct WordState {
    pub number: Option<u64>,
    last_change: Option<EventId>,
    /// Whether the thread has taken a back edge between two changes. That may happen once within one iteration
    /// of the wait.
    has_wrapped: bool,
}

impl WordState {
    pub(super) fn new(number: Option<u64>) -> Self {
        Self { number, last_change: None, has_wrapped: false }
    }

    pub(super) fn is_changed(self) -> bool {
        self.last_change.is_some()
    }

    /// A thread that takes a back edge between changes twice is counting in the word. Its value then becomes
    /// unknown, which keeps the number of states small.
    pub(super) fn change(&mut self, event: EventId, number: Option<u64>) {
        let wraps = self.last_change >= Some(event);
        self.number = number.filter(|_| !(wraps && self.has_wrapped));
        self.has_wrapped |= wraps;
        self.last_change = Some(event);
    }
}
