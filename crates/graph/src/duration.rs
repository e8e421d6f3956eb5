//! Durations as Go reads and spells them.

use std::time::Duration;

const SECOND: u64 = 1_000_000_000;
const UNITS: [(&str, u64); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("\u{b5}s", 1_000),
    ("\u{3bc}s", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3600 * SECOND),
];

/// Parses a duration. `None` unless it is above zero.
pub(crate) fn parse(text: &str) -> Option<Duration> {
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    let mut nanos = 0.0;
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c| !in_number(c))?);
        let (unit, after) = after.split_at(after.find(in_number).unwrap_or(after.len()));
        let (_, scale) = UNITS.into_iter().find(|(name, _)| *name == unit)?;
        nanos += number.parse::<f64>().ok()? * scale as f64;
        rest = after;
    }
    (1.0..i64::MAX as f64).contains(&nanos).then(|| Duration::from_nanos(nanos.round() as u64))
}

pub(crate) fn spell(duration: Duration) -> String {
    let (hours, minutes) = (duration.as_secs() / 3600, duration.as_secs() / 60 % 60);
    // Below a minute, `Debug` spells a duration just as Go does.
    let seconds = Duration::new(duration.as_secs() % 60, duration.subsec_nanos());
    match (hours, minutes) {
        (0, 0) => format!("{seconds:?}"),
        (0, _) => format!("{minutes}m{}s", seconds.as_secs_f64()),
        _ => format!("{hours}h{minutes}m{}s", seconds.as_secs_f64()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_and_spelled_as_in_go() {
        for [text, spelled] in crate::tests::cases("durations") {
            assert_eq!(parse(&text).map(spell).unwrap_or_default(), spelled, "{text}");
        }
    }
}
