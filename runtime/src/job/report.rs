//! Messages about many images at once, with one line for each thing that they did.

use std::collections::BTreeMap;
use std::fmt::Write;

/// Lines after which a report only counts the rest.
const MOST_LINES: usize = 12;

/// Which images did what.
#[derive(Default)]
pub(super) struct Report(BTreeMap<String, Vec<usize>>);

impl Report {
    pub fn add(&mut self, what: String, images: impl IntoIterator<Item = usize>) {
        self.0.entry(what).or_default().extend(images);
    }

    pub fn into_groups(self) -> impl Iterator<Item = (String, Vec<usize>)> {
        self.0.into_iter()
    }

    pub fn images(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    pub fn any(&self, matches: impl Fn(&str) -> bool) -> bool {
        self.0.keys().any(|what| matches(what))
    }

    pub fn under(self, headline: &str) -> String {
        let mut groups = Vec::from_iter(self.into_groups());
        groups.iter_mut().for_each(|(_, images)| {
            images.sort_unstable();
            images.dedup();
        });
        groups.sort_by_key(|(_, images)| images.first().copied());
        let mut text = headline.to_owned();
        for (what, images) in groups.iter().take(MOST_LINES) {
            _ = write!(text, "\n  {}: {what}", name_images(images));
        }
        if groups.len() > MOST_LINES {
            _ = write!(text, "\n  and {} more", groups.len() - MOST_LINES);
        }
        text
    }
}

impl FromIterator<(usize, String)> for Report {
    fn from_iter<I: IntoIterator<Item = (usize, String)>>(deeds: I) -> Self {
        let mut report = Self::default();
        deeds.into_iter().for_each(|(image, what)| report.add(what, [image]));
        report
    }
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
        let deed = |image| (image, if image == 3 { "barrier" } else { "reduce" }.to_owned());
        let report: Report = (0..64).rev().map(deed).collect();
        assert_eq!(report.under("oops"), "oops\n  images 0-2, 4-63: reduce\n  image 3: barrier");
    }
}
