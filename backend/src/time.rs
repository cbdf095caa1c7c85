//! Converts times between three forms: a client's input, the shop's local time, and the database's timestamps.

use std::fmt;

use chrono::{DateTime, FixedOffset, NaiveDateTime, Offset, SubsecRound, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

use crate::error::{Error, Result};

/// An instant, serialized as the shop's local time: `2022-10-09T00:00:00`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ToSchema)]
#[schema(value_type = String, example = "2027-03-01T10:00:00")]
pub(crate) struct Time(DateTime<Tz>);

impl Time {
    pub(crate) fn epoch_millis(self) -> i64 {
        self.0.timestamp_millis()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.format("%Y-%m-%dT%H:%M:%S").fmt(out)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

/// A time as a client sent it, with or without a UTC offset. [`TimeZones::resolve`] turns it into an instant.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum TimeInput {
    Local(NaiveDateTime),
    WithOffset(DateTime<FixedOffset>),
}

impl TryFrom<String> for TimeInput {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim().replacen(' ', "T", 1);
        let parse = |format: &str| {
            let exact = DateTime::parse_from_str(&text, &format!("{format}%#z")).map(Self::WithOffset);
            exact.or_else(|_| NaiveDateTime::parse_from_str(&text, format).map(Self::Local))
        };
        parse("%Y-%m-%dT%H:%M:%S%.f")
            .or_else(|_| parse("%Y-%m-%dT%H:%M"))
            .map_err(|_| "expected a time like 2022-10-09T00:00:00")
    }
}

/// The shop's time zone, and the zone in which the database's timestamps show the shop's local time.
///
/// They differ only for a database that hmdp wrote. hmdp sends "10:00" without a zone, and the database server stores
/// that as 10:00 in its own zone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TimeZones {
    pub shop: Tz,
    pub database: Tz,
}

impl TimeZones {
    /// The time that a stored timestamp stands for.
    pub(crate) fn read(self, stored: DateTime<Utc>) -> Time {
        Time(same_wall_clock(stored.with_timezone(&self.database), self.shop))
    }

    /// The timestamp to store for a time.
    pub(crate) fn write(self, time: Time) -> DateTime<Utc> {
        same_wall_clock(time.0, self.database).to_utc()
    }

    /// The instant as a [`Time`], truncated to the second.
    pub(crate) fn at(self, instant: DateTime<Utc>) -> Time {
        Time(instant.trunc_subsecs(0).with_timezone(&self.shop))
    }

    pub(crate) fn at_millis(self, millis: i64) -> Time {
        self.at(DateTime::from_timestamp_millis(millis).unwrap_or_default())
    }

    /// Turns a client's time into an instant. Rejects one that MySQL's `TIMESTAMP` cannot hold.
    pub(crate) fn resolve(self, field: &str, input: TimeInput) -> Result<Time> {
        let out_of_range = || Error::invalid(field, "must lie between 1970-01-01 and 2038-01-19");
        let instant = match input {
            TimeInput::WithOffset(exact) => exact.to_utc(),
            TimeInput::Local(wall) => match self.shop.from_local_datetime(&wall).earliest() {
                Some(local) => local.to_utc(),
                None => return Err(Error::invalid(field, format!("the clocks in {} skip this time", self.shop))),
            },
        };
        let storable = |instant: DateTime<Utc>| (1..=i64::from(i32::MAX)).contains(&instant.timestamp());
        let time = self.at(instant);
        if storable(instant) && storable(self.write(time)) { Ok(time) } else { Err(out_of_range()) }
    }
}

/// Keeps the local date and time of `time`, and changes its zone: 10:00 in Shanghai becomes 10:00 in `zone`.
fn same_wall_clock(time: DateTime<Tz>, zone: Tz) -> DateTime<Tz> {
    if time.timezone() == zone {
        return time;
    }
    let wall = time.naive_local();
    zone.from_local_datetime(&wall).earliest().unwrap_or_else(|| {
        // This local time falls in a daylight-saving gap, so use the offset from before the change.
        let offset = zone.offset_from_utc_datetime(&(wall - TimeDelta::days(1))).fix();
        zone.from_utc_datetime(&(wall - offset))
    })
}

#[cfg(test)]
mod tests {
    use chrono_tz::{Asia::Shanghai, Europe::Berlin, UTC};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn resolve(zones: TimeZones, text: &str) -> Option<Time> {
        zones.resolve("time", TimeInput::try_from(text.to_owned()).ok()?).ok()
    }

    #[test]
    fn every_spelling_of_a_time_is_the_same_instant() {
        let zones = TimeZones { shop: Shanghai, database: Shanghai };
        let spellings = [
            "2022-10-09T10:00:00",
            "2022-10-09 10:00:00",
            " 2022-10-09 10:00 ",
            "2022-10-09T02:00:00.250Z",
            "2022-10-09T02:00Z",
            "2022-10-09 04:00:00+02:00",
            "2022-10-09T10:00:00+0800",
        ];
        for text in spellings {
            assert_eq!(resolve(zones, text).map(Time::epoch_millis), Some(1_665_280_800_000), "{text}");
        }
    }

    #[test]
    fn a_time_that_does_not_exist_or_cannot_be_stored_is_refused() {
        let zones = TimeZones { shop: Berlin, database: UTC };
        for text in ["2022-02-30T10:00", "2022-03-27T02:30", "2040-01-01T00:00", "+262142-12-31T23:59", "2022-10-09"] {
            assert_eq!(resolve(zones, text), None, "{text}");
        }
    }

    #[test]
    fn ten_o_clock_in_the_database_is_ten_o_clock_in_the_shop() {
        let zones = TimeZones { shop: Shanghai, database: UTC };
        let time = zones.read("2022-10-09T10:00:00Z".parse().unwrap());
        assert_eq!(serde_json::to_value(time).unwrap(), "2022-10-09T10:00:00");
        assert_eq!(time.epoch_millis(), 1_665_280_800_000);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_time_round_trips_through_the_database(seconds in 700_000_000..2_000_000_000_i64) {
            for zones in [TimeZones { shop: Shanghai, database: UTC }, TimeZones { shop: Berlin, database: Berlin }] {
                let time = zones.at(DateTime::from_timestamp(seconds, 0).unwrap());
                prop_assert_eq!(zones.read(zones.write(time)), time);
            }
        }
    }
}
