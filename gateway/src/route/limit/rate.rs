//! A rate, as written in the configuration: `100/s`, `30/m`, `5/10m`.

use std::time::Duration;

use humantime_serde::re::humantime;
use serde::{Deserialize, Serialize};

const MAX_PERIOD: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rate {
    count: u32,
    period: Duration,
}

impl Rate {
    pub const fn per_second(count: u32) -> Rate {
        Rate { count, period: Duration::from_secs(1) }
    }

    pub(crate) const fn new(count: u32, period: Duration) -> Rate {
        Rate { count, period }
    }

    pub(crate) fn each_second(self) -> f64 {
        f64::from(self.count) / self.period.as_secs_f64()
    }

    /// The requests in one period.
    pub fn count(self) -> u32 {
        self.count
    }

    /// The time that one token takes to refill.
    pub fn interval(self) -> Duration {
        self.period / self.count
    }
}

impl TryFrom<String> for Rate {
    type Error = String;

    fn try_from(text: String) -> Result<Rate, String> {
        let rate = parse(&text).ok_or_else(|| format!("{text:?} is not a rate such as \"100/s\" or \"5/10m\""))?;
        if rate.count == 0 || rate.period > MAX_PERIOD || rate.interval() < Duration::from_micros(1) {
            return Err(format!("{text:?} must be from 1 request to a million a second, over a period of at most 1d"));
        }
        Ok(rate)
    }
}

impl From<Rate> for String {
    fn from(rate: Rate) -> String {
        let period = humantime::format_duration(rate.period).to_string();
        let unit = period.strip_prefix('1').filter(|unit| unit.bytes().all(|byte| byte.is_ascii_alphabetic()));
        format!("{}/{}", rate.count, unit.unwrap_or(&period))
    }
}

fn parse(text: &str) -> Option<Rate> {
    let (count, period) = text.split_once('/')?;
    // nginx writes "10r/s".
    let count = count.trim().trim_end_matches('r').parse().ok()?;
    let period = period.trim();
    let one = if period.starts_with(char::is_alphabetic) { "1" } else { "" };
    Some(Rate { count, period: humantime::parse_duration(&format!("{one}{period}")).ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_every_rate_form() {
        for (text, millis) in
            [("100/s", 10), ("10r/s", 100), ("30 / min", 2000), ("5/10m", 120_000), ("2/h", 1_800_000)]
        {
            let rate = Rate::try_from(text.to_string()).unwrap();
            assert_eq!(
                (rate.interval(), String::from(rate).try_into()),
                (Duration::from_millis(millis), Ok(rate)),
                "{text}"
            );
        }
    }

    #[test]
    fn a_rate_that_cannot_work_is_refused() {
        for text in ["100", "0/s", "-1/s", "1/0s", "1/", "1/fortnight", "1/2d", "2000000/s"] {
            assert!(Rate::try_from(text.to_string()).unwrap_err().contains(text), "{text}");
        }
    }
}
