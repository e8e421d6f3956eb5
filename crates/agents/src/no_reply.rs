//! Telling a usage limit and an outage from bad work. Only a CLI's own error is read, never a reply.

use hobble_policy::RuntimeSettings;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp, ToSpan, ZonedDateTime};
use regex::Regex;

/// The wordings of a usage limit. In each, `*` is any text.
const LIMITS: [&str; 4] = ["hit your*limit", "out of*usage", "limit reached*reset", "usage limit reached"];
const OUTAGES: [&str; 11] = [
    "at capacity",
    "connection error",
    "connection failed",
    "error sending request",
    "high demand",
    "overloaded",
    "request timed out",
    "status 5",
    "status: 429",
    "status: 5",
    "stream disconnected",
];
const CLOCK: &str = r"(?ix) (?:resets?|try\ again) (?:\ at|\ on)? \s+
    (?: (?<month>[a-z]{3})[a-z]*\ (?<day>\d{1,2})[a-z]*,?\ (?:(?<year>\d{4}),?\ )? (?:at\ )? )?
    (?<hour>\d{1,2}) (?::(?<minute>\d\d))? \s? (?<half>[ap])m (?:\ \((?<zone>[^)]+)\))?";
/// A time of day that passed this lately means today's, since it is stated only to the minute.
const JUST_NOW: SignedDuration = SignedDuration::from_mins(30);

/// Why an agent gave no reply, where that is more than "it failed".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoReplyCause {
    UsageLimit {
        resets: Option<Timestamp>,
    },
    Outage,
    OverBudget,
    /// What it printed is empty or cannot be read.
    NoResult,
}

impl NoReplyCause {
    pub(crate) fn in_words(error: &str, settings: &RuntimeSettings, now: &ZonedDateTime) -> Option<Self> {
        let lower = error.to_lowercase();
        let says = |known: &[&str], added: &[String]| {
            known.iter().copied().chain(added.iter().map(String::as_str)).any(|phrase| holds(&lower, phrase))
        };
        if says(&LIMITS, &settings.limit_phrases) {
            Some(Self::UsageLimit { resets: reset_time(error, now) })
        } else {
            says(&OUTAGES, &settings.outage_phrases).then_some(Self::Outage)
        }
    }
}

fn holds(text: &str, phrase: &str) -> bool {
    let rest = phrase.to_lowercase().split('*').try_fold(text, |rest, part| Some(rest.split_once(part)?.1));
    rest.is_some() && !phrase.trim().is_empty()
}

fn reset_time(error: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let stated = on_the_clock(error, now).or_else(|| {
        let wait = error.to_lowercase().split_once("again in ")?.1.split('.').next()?.parse::<Span>().ok()?;
        Some(now.checked_add(wait).ok()?.timestamp())
    })?;
    Some(if stated > now.timestamp() { stated } else { now.timestamp().checked_add(1.minute()).ok()? })
}

fn on_the_clock(error: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let found = Regex::new(CLOCK).ok()?.captures(error)?;
    let part = |name: &str| found.name(name).map(|part| part.as_str());
    let zone = part("zone").map_or_else(|| Some(now.time_zone().clone()), |name| TimeZone::get(name).ok())?;
    let clock = format!("{}:{} {}m", part("hour")?, part("minute").unwrap_or("00"), part("half")?);
    let (time, today) = (Time::strptime("%I:%M %p", clock).ok()?, now.with_time_zone(zone.clone()).date());
    let dates = match part("month").zip(part("day")) {
        None => [today.yesterday().ok(), Some(today), today.tomorrow().ok()],
        Some((month, day)) => [-1, 0, 1].map(|later| {
            let year = part("year").map_or_else(|| (today.year() + later).to_string(), str::to_owned);
            Date::strptime("%Y %b %d", format!("{year} {month} {day}")).ok()
        }),
    };
    let times = dates.into_iter().filter_map(|date| zone.to_timestamp(date?.to_datetime(time)).ok());
    times.into_iter().find(|time| now.timestamp().duration_since(*time) < JUST_NOW)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(error: &str) -> Option<NoReplyCause> {
        let settings = RuntimeSettings {
            limit_phrases: vec!["Kontingent * erschöpft".into(), " ".into()],
            outage_phrases: vec!["gateway is asleep".into()],
            ..RuntimeSettings::default()
        };
        NoReplyCause::in_words(error, &settings, &"2026-12-25T22:10:20+01:00[Europe/Berlin]".parse().unwrap())
    }

    #[test]
    fn each_reported_wording_of_a_limit_gives_its_reset_time() {
        for (error, resets) in [
            ("You've hit your session limit · resets 8pm (America/New_York)", "2026-12-26T01:00Z"),
            ("You've hit your weekly limit · resets 3am (Europe/London)", "2026-12-26T03:00Z"),
            ("You've hit your limit · resets 2pm (America/Toronto)", "2026-12-26T19:00Z"),
            ("You're out of extra usage · resets 11:30am (Asia/Colombo)", "2026-12-26T06:00Z"),
            ("5-hour limit reached - resets 3pm", "2026-12-26T14:00Z"),
            ("You've hit your weekly limit · resets Jan 2, 12am (UTC)", "2027-01-02T00:00Z"),
            ("You've hit your weekly limit · resets Dec 28 at 12:30pm (UTC)", "2026-12-28T12:30Z"),
            ("You’ve hit your usage limit. Try again at 11:18 PM.", "2026-12-25T22:18Z"),
            ("You’ve hit your usage limit. Try again at Dec 30th, 2026 12:18 PM.", "2026-12-30T11:18Z"),
            ("You’ve hit your usage limit. Try again in 1 day 2 hours.", "2026-12-26T23:10:20Z"),
            ("You’ve hit your usage limit. Try again at 10:10 PM.", "2026-12-25T21:11:20Z"),
            ("You've hit your limit · resets 8pm (Nowhere/Known)", ""),
            ("KONTINGENT für heute ERSCHÖPFT", ""),
        ] {
            assert_eq!(resets.is_empty(), resets.parse::<Timestamp>().is_err());
            assert_eq!(
                read(error),
                Some(NoReplyCause::UsageLimit { resets: resets.parse().ok() }),
                "{error}"
            );
        }
    }

    #[test]
    fn an_outage_is_neither_a_limit_nor_a_failure() {
        for error in [
            "unexpected status 503 Service Unavailable",
            "exceeded retry limit, last status: 429 Too Many Requests",
            "Connection failed: error sending request",
            "The gateway is asleep",
        ] {
            assert_eq!(read(error), Some(NoReplyCause::Outage), "{error}");
        }
        for error in ["Context limit reached", "unexpected status 401 Unauthorized", "not your usage limit"] {
            assert_eq!(read(error), None, "{error}");
        }
    }
}
