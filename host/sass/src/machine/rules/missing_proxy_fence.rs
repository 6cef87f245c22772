//! `missing-proxy-fence`: an asynchronous copy or MMA follows a plain access, with no proxy fence between.

use super::Reporter;
use crate::machine::Shape;
use crate::machine::race::Race;
use crate::{Finding, Rule};

impl Reporter<'_> {
    pub(super) fn missing_proxy_fence(&self, race: &Race, shape: Shape) -> Finding {
        let [plain, asynchronous] = race.sides;
        let message = format!(
            "{} {}, and then {} it, with no proxy fence between",
            self.action(plain, shape),
            self.place(race.location),
            self.action(asynchronous, shape),
        );
        let remedy = "put `fence.proxy.async.shared::cta` after the plain access and before the sync that follows it, or after that sync in the thread that starts the asynchronous one";
        Finding::new(
            Rule::MissingProxyFence,
            message,
            self.access_label(asynchronous, shape),
            remedy,
        )
        .with([self.access_label(plain, shape)])
    }
}
