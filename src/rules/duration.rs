//! Parses the durations in resources' fields.

use std::time::Duration;

use super::cause::Cause;

/// Long enough for any real use, and short enough that adding it to a time cannot overflow.
const LONGEST: Duration = Duration::from_hours(24 * 3650);

/// Reads text such as `90s`, `15m` or `1h30m`.
pub fn parse_duration(field: &str, text: &str) -> Result<Duration, Cause> {
    let duration = humantime::parse_duration(text).ok().filter(|duration| *duration <= LONGEST);
    duration
        .ok_or_else(|| Cause::new(field, "must be a duration with a unit and under ten years, like 90s, 15m or 1h30m"))
}

/// The duration of an optional field. A malformed one is added to `causes`, and gives `default` too.
pub fn duration_or(field: &str, text: Option<&str>, default: Duration, causes: &mut Vec<Cause>) -> Duration {
    text.and_then(|text| parse_duration(field, text).map_err(|cause| causes.push(cause)).ok()).unwrap_or(default)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_needs_a_unit_and_a_sane_size() {
        assert_eq!(parse_duration("after", "1h30m"), Ok(Duration::from_mins(90)));
        for text in ["15", "-1m", "", "99999999999h"] {
            assert_eq!(parse_duration("after", text).unwrap_err().field, "after");
        }
    }
}
