//! Times as users write them, in the machine's time zone.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::civil::{DateTime, Time};
use jiff::{Span, Timestamp, ZonedDateTime};

use crate::repo::duration;
use crate::{Error, ErrorKind, printable};

/// A duration ago, a time of day, a date with or without a time, or seconds since 1970.
pub(crate) fn parse(text: &str) -> Option<SystemTime> {
    let text = text.trim();
    if let Ok(seconds) = text.trim_start_matches('@').parse::<f64>() {
        // A smaller number is a duration without its unit, or the start of an id.
        let since = Duration::try_from_secs_f64(seconds).ok();
        return UNIX_EPOCH.checked_add(since.filter(|_| (1e9..1e10).contains(&seconds))?);
    }
    match duration::parse(text) {
        Some(ago) => Some(SystemTime::now().checked_sub(ago).unwrap_or(UNIX_EPOCH)),
        None => on_the_calendar(text, &ZonedDateTime::now())?.try_into().ok(),
    }
}

fn on_the_calendar(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let formats = ["%H:%M", "%H:%M:%S%.f", "%I:%M%P", "%I:%M %P"];
    if let Some(time) = formats.iter().find_map(|format| Time::strptime(format, text).ok()) {
        let today = now.with().time(time).build().ok()?;
        return Some(if today > *now { today.yesterday().ok()? } else { today }.timestamp());
    }
    if let Ok(with_offset) = text.parse::<Timestamp>() {
        return Some(with_offset);
    }
    if let Ok(local) = text.parse::<DateTime>() {
        return Some(local.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp());
    }
    // With a colon it would be read as hours, minutes and seconds ago.
    let text = Some(text).filter(|text| !text.contains(':'))?;
    let ago: Span = if text == "yesterday" { "1 day" } else { text }.parse().ok()?;
    Some(now.checked_sub(ago.abs()).ok()?.timestamp())
}

pub(crate) fn invalid(text: &str) -> Error {
    Error::new(
        ErrorKind::Invalid,
        format!("`{}` is neither an id in the history nor a time", printable::text(text)),
        "Give a duration such as 20m or 2h, a time such as 14:05 or '2026-03-01 14:05', or an id from `interlock history`. ID~ is just before ID.",
    )
}

/// In a form that [`parse`] takes.
pub(crate) fn show(time: SystemTime) -> String {
    ZonedDateTime::try_from(time)
        .map(|time| time.strftime("%F %T%:z").to_string())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_local_and_in_the_past() {
        let now = "2026-03-01T10:00:00+02:00[+02:00]".parse().unwrap();
        for (text, expected) in [
            ("9:30", "2026-03-01T07:30:00Z"),
            ("14:05", "2026-02-28T12:05:00Z"),
            ("2:05pm", "2026-02-28T12:05:00Z"),
            ("09:30:15", "2026-03-01T07:30:15Z"),
            ("2026-02-01", "2026-01-31T22:00:00Z"),
            ("2026-02-01 14:05", "2026-02-01T12:05:00Z"),
            ("2026-02-01T14:05:00Z", "2026-02-01T14:05:00Z"),
            ("2026-02-01 14:05:00-01:00", "2026-02-01T15:05:00Z"),
            ("20 minutes ago", "2026-03-01T07:40:00Z"),
            ("1h30m", "2026-03-01T06:30:00Z"),
            ("yesterday", "2026-02-28T08:00:00Z"),
        ] {
            assert_eq!(on_the_calendar(text, &now).unwrap().to_string(), expected, "{text}");
        }
    }

    #[test]
    fn what_is_shown_can_be_given_back() {
        let time = UNIX_EPOCH + Duration::from_secs(1_800_000_000);
        assert_eq!([parse(&show(time)), parse("1800000000")], [Some(time); 2]);
    }

    #[test]
    fn anything_else_is_no_time() {
        for text in ["", "20", "nan", "inf", "25:00", "2026-13-01", "soon", "é", "9999999999y"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
