//! A plan's batches, found by their headings.

use hobble_policy::printable_line;

use crate::FlowError;

const MAX_BATCHES: usize = 50;

/// The headings of a plan's batches, in order. There is at least one.
pub struct Batches(Vec<String>);

impl Batches {
    /// A plan with no heading like `## Batch 1` is one batch.
    pub fn of(plan: &str) -> Result<Self, FlowError> {
        let (mut found, mut fence): (Vec<(usize, usize, &str)>, Option<&str>) = (Vec::new(), None);
        for line in plan.lines().map(str::trim) {
            let marks =
                line.get(..line.len() - line.trim_start_matches(['`', '~']).len()).unwrap_or_default();
            match fence {
                Some(open) if line == marks && marks.starts_with(open) => fence = None,
                Some(_) => {}
                None if marks.len() >= 3 => fence = Some(marks),
                None => found.extend(heading(line)),
            }
        }
        // Such as `### Batch 1 tests` below `## Batch 1`.
        let top = found.iter().map(|(level, ..)| *level).min();
        found.retain(|(level, ..)| Some(*level) == top);
        if found.len() > MAX_BATCHES || !found.is_sorted_by(|earlier, later| earlier.1 < later.1) {
            return Err(FlowError::Batches { most: MAX_BATCHES });
        }
        let headings = Vec::from_iter(found.iter().map(|(.., text)| printable_line(text)));
        Ok(Self(if headings.is_empty() { vec!["the whole plan".to_owned()] } else { headings }))
    }

    pub fn headings(&self) -> &[String] {
        &self.0
    }
}

/// The level, number and text of a batch's heading.
pub(super) fn heading(line: &str) -> Option<(usize, usize, &str)> {
    let text = line.strip_prefix('#')?.trim_start_matches('#');
    let (word, rest) = text.trim_start().split_once(' ')?;
    let number = rest.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
    word.eq_ignore_ascii_case("batch").then_some((line.len() - text.len(), number, text.trim_start()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_headings_of_one_level_outside_code_count_and_they_must_rise() {
        let plan =
            "## Batch 1: é\r\n### Batch 1 tests\n````\n```\n## Batch 7\n````\n## Batch jobs\n## batch 2";
        assert_eq!(Batches::of(plan).unwrap().0, ["Batch 1: é", "batch 2"]);
        assert_eq!(Batches::of("Just do it.").unwrap().0.len(), 1);
        assert!(Batches::of("# Batch 1\n# Batch 1").is_err());
    }
}
