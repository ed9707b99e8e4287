//! Scans between groups, by recursive doubling.

use super::link::Link;
use crate::base::span::{Combine, Target};

impl Link<'_> {
    /// Combines the `total`s of all groups before this one into `prefix`. The first group's is left as it is.
    ///
    /// `total` and `room` are scratch from then on.
    pub async fn scan(
        &self,
        total: Target<'_>,
        prefix: Target<'_>,
        room: Target<'_>,
        operator: &dyn Combine,
    ) {
        let doubling = self.doubling();
        let prefix_of = |group| if group == 0 { Target::EMPTY } else { prefix };
        if let Some(proxy) = doubling.proxy_of(self.group) {
            self.trade(proxy, total.source(), room).await;
            self.finish(self.receive(proxy, &[prefix_of(proxy)]).await).await;
            return prefix
                .fold((proxy > 0).then_some(prefix.source()).into_iter().chain([room.source()]), operator);
        }
        let mut has_prefix = false;
        for other in doubling.partners(self.group) {
            self.trade(other, total.source(), room).await;
            if other < self.group {
                prefix
                    .fold([room.source()].into_iter().chain(has_prefix.then_some(prefix.source())), operator);
                total.combine(room.source(), total.source(), operator);
                has_prefix = true;
            } else {
                total.combine(total.source(), room.source(), operator);
            }
        }
        if let Some(extra) = doubling.extra_of(self.group) {
            self.finish(self.send(extra, &[prefix_of(self.group).source()])).await;
        }
    }
}
