//! Messages about many images at once, with one line for each thing that they did.

use crate::base::envelope::{INTERNAL, WORLD};
use crate::transport::network::{Testimony, Unread};
use std::collections::BTreeMap;
use std::fmt::Write;

/// Lines after which a list only counts the rest.
const MOST_LINES: usize = 12;

/// The testimony of the nodes that have answered.
pub(super) struct Report(Testimony);

impl From<Testimony> for Report {
    fn from(testimony: Testimony) -> Self {
        Self(testimony)
    }
}

impl Report {
    pub fn add(&mut self, more: Testimony) {
        let all = &mut self.0;
        more.deeds.into_iter().for_each(|(deed, images)| all.deeds.entry(deed).or_default().extend(images));
        all.concerned = all.concerned.or(more.concerned);
        all.unread.extend(more.unread);
        all.type_names.extend(more.type_names);
        all.panic = all.panic.take().or(more.panic);
    }

    /// Whether it names every image that the question concerns.
    pub fn is_whole(&self) -> bool {
        self.0
            .concerned
            .is_some_and(|concerned| self.0.deeds.values().map(Vec::len).sum::<usize>() >= concerned)
    }

    pub fn any(&self, matches: impl Fn(&str) -> bool) -> bool {
        self.0.deeds.keys().any(|what| matches(what))
    }

    pub fn take_panic(&mut self) -> Option<String> {
        self.0.panic.take()
    }

    pub fn under(self, headline: &str) -> String {
        let Testimony { deeds, unread, type_names, panic, .. } = self.0;
        let mut text = headline.to_owned() + &list(deeds);
        let mut waiting = BTreeMap::<_, Vec<_>>::new();
        for messages in unread.iter().filter(|messages| messages.team & INTERNAL == 0) {
            waiting.entry(describe(messages, &type_names)).or_default().push(messages.image);
        }
        if !waiting.is_empty() {
            _ = write!(text, "\nmessages that no receive has matched:{}", list(waiting));
        }
        // A panic that is still unwinding, or that rayon holds until a join, may be behind it all.
        text.extend(panic.map(|panic| format!("\nnote: earlier, {panic}")));
        text
    }
}

/// A line for each thing, with its images.
fn list(things: BTreeMap<String, Vec<usize>>) -> String {
    let mut things = Vec::from_iter(things);
    things.iter_mut().for_each(|(_, images)| {
        images.sort_unstable();
        images.dedup();
    });
    things.sort_by_key(|(_, images)| images.first().copied());
    let mut text = String::new();
    for (what, images) in things.iter().take(MOST_LINES) {
        _ = write!(text, "\n  {}: {what}", name_images(images));
    }
    if things.len() > MOST_LINES {
        _ = write!(text, "\n  and {} more", things.len() - MOST_LINES);
    }
    text
}

fn describe(messages: &Unread, type_names: &BTreeMap<u64, String>) -> String {
    let Unread { origin, source, tag, count, others, .. } = messages;
    let element = type_names.get(&messages.element).map_or("an unknown type", String::as_str);
    let mut text = match messages.team {
        WORLD => format!("{count} from rank {origin} with tag {tag}, of {element}"),
        _ => format!("{count} from rank {source} of a team (image {origin}) with tag {tag}, of {element}"),
    };
    text.extend((*others > 0).then(|| format!(", and {others} of other kinds")));
    text
}

/// "image 3", or "images 0-2, 5".
fn name_images(sorted: &[usize]) -> String {
    let runs = Vec::from_iter(sorted.chunk_by(|a, b| a + 1 == *b));
    let name = |run: &&[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let names = Vec::from_iter(runs.iter().take(MOST_LINES).map(name)).join(", ");
    match sorted.len() {
        1 => format!("image {names}"),
        _ if runs.len() <= MOST_LINES => format!("images {names}"),
        count => format!("{count} images ({names}, ...)"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn images_that_did_the_same_share_a_line() {
        let deeds =
            [("barrier".into(), vec![3]), ("reduce".into(), (0..64).rev().filter(|&n| n != 3).collect())];
        let report = Report::from(Testimony { deeds: deeds.into(), ..Testimony::default() });
        assert_eq!(report.under("oops"), "oops\n  images 0-2, 4-63: reduce\n  image 3: barrier");
    }
}
