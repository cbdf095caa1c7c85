//! Moves the cursor that calls the tickets. No I/O.
//!
//! The store enforces the rate and the seats. The cursor only has to call about as many as can enter, so that they enter
//! in order. It runs at the rate, faster while those whom it calls do not come, and slower while they crowd at the door.

use serde::{Deserialize, Serialize};

/// The boost is adjusted this often, in seconds. It is longer than the front of the line takes to poll.
const PERIOD: f64 = 2.0;
/// The boost grows while fewer than this share of the possible admissions happen.
const WELL_USED: f64 = 0.8;
const MAX_BOOST: f64 = 1000.0;
/// Called tickets that have not come are expected less and less. This is the time constant of that decay, in seconds.
const NO_SHOW_DECAY: f64 = 4.0;
/// The time constant of the moving average of the line's speed, in seconds.
const SMOOTHING: f64 = 30.0;
/// A late tick must not call a crowd at once.
const MAX_STEP: f64 = 0.5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Pace {
    /// When it was worked out, in Unix milliseconds. The later one wins where two copies differ.
    pub at: u64,
    cursor: f64,
    /// Tickets with a place below this were called too long ago, and have expired.
    pub floor: u64,
    /// An earlier place of the cursor, and when it was there. Once that is long enough ago, it becomes the floor.
    mark: u64,
    marked_at: u64,
    /// The cursor runs at the rate times one plus this.
    boost: f64,
    /// How many have been called and are probably about to come.
    pub expected: f64,
    /// The places a second by which the line is likely to move.
    pub speed: f64,
    /// While it is short of seats: the measured speed over the last half minute, and over a few times `stay`.
    measured: Option<[f64; 2]>,
    is_moving: bool,
    redeemed: u64,
    /// In this period: its length, the admissions that were possible, and those that happened.
    period: [f64; 3],
}

/// The room at one moment.
pub(super) struct Conditions {
    pub now: u64,
    /// Whether it is open.
    pub is_calling: bool,
    pub issued: u64,
    pub redeemed: u64,
    /// Admissions a second, and how many of them are saved up.
    pub rate: f64,
    pub tokens: f64,
    pub seats: u64,
    pub inside: u64,
    /// Whether somebody who has been called is waiting for a token or a seat.
    pub is_blocked: bool,
    pub stay_ms: u64,
}

impl Pace {
    /// The places below this may enter.
    pub(super) fn called(&self) -> u64 {
        self.cursor as u64
    }

    /// Whether nothing in it changes with time alone, so that it needs no saving.
    pub(super) fn is_at_rest(&self) -> bool {
        !self.is_moving && self.expected == 0.0 && self.floor == self.called()
    }

    pub(super) fn advance(mut self, room: &Conditions) -> Self {
        let elapsed = room.now.saturating_sub(self.at) as f64 / 1000.0;
        let step = if self.is_moving { elapsed.min(MAX_STEP) } else { 0.0 };
        let arrivals = room.redeemed.saturating_sub(self.redeemed) as f64;
        (self.at, self.redeemed) = (room.now.max(self.at), room.redeemed);
        self.expected =
            Some(self.expected * (-elapsed / NO_SHOW_DECAY).exp() - arrivals).filter(|&it| it > 0.1).unwrap_or(0.0);
        // Time in which nobody could enter does not count against a called ticket.
        if !room.is_calling || room.is_blocked {
            self.marked_at = (self.marked_at + (elapsed * 1000.0) as u64).min(room.now);
        } else if room.now >= self.marked_at + room.stay_ms {
            (self.floor, self.mark, self.marked_at) = (self.mark, self.called(), room.now);
        }

        let free = (room.seats.saturating_sub(room.inside) as f64 - self.expected / (1.0 + self.boost)).max(0.0);
        let (before, is_short_of_seats) = (self.cursor, free < room.rate.max(1.0) && room.inside > 0);
        self.is_moving = room.is_calling && self.called() < room.issued;
        if !self.is_moving {
            (self.boost, self.period) = Default::default();
        } else if room.is_blocked {
            (self.boost, self.period) = (self.boost * 0.5_f64.powf(step), Default::default());
            // A few who meet at the door by chance are no crowd, and slowing down for them would waste admissions.
            let is_crowded = self.expected > 2.0 + room.rate;
            let share = if is_short_of_seats {
                0.0
            } else if is_crowded {
                0.5
            } else {
                0.95
            };
            self.cursor += room.rate * step * share;
        } else {
            let possible = room.rate.min(free) * step;
            self.adjust_boost([step, possible, arrivals]);
            self.cursor += possible * (1.0 + self.boost);
            if self.expected < 0.5 && room.tokens >= 1.0 && free >= 0.5 {
                self.cursor = self.cursor.max(before.floor() + 1.0);
            }
        }
        self.cursor = self.cursor.min(room.issued as f64).max(before);
        self.expected += self.cursor.floor() - before.floor();
        self.estimate_speed(room, is_short_of_seats, self.cursor - before, step);
        self
    }

    fn adjust_boost(&mut self, more: [f64; 3]) {
        self.period.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
        let [length, possible, arrivals] = self.period;
        if length >= PERIOD && possible >= 2.0 {
            let used = arrivals / possible;
            self.boost = (self.boost + if used < WELL_USED { 1.0 - used } else { 0.0 }).min(MAX_BOOST);
            self.period = Default::default();
        }
    }

    /// A full room moves as fast as people leave. Until that is measured, it assumes that each stays for `stay`.
    ///
    /// People who entered together leave together, so a quiet half minute does not mean that the line has stopped.
    fn estimate_speed(&mut self, room: &Conditions, is_short_of_seats: bool, moved: f64, step: f64) {
        let (by_rate, stay) = (room.rate * (1.0 + self.boost), room.stay_ms as f64 / 1000.0);
        let [recent, lasting] = self.measured.unwrap_or([by_rate.min(room.seats as f64 / stay); 2]);
        let average = |speed: f64, memory: f64| speed + (moved - speed * step) / memory;
        self.measured =
            is_short_of_seats.then(|| [average(recent, SMOOTHING), average(lasting, SMOOTHING.max(4.0 * stay))]);
        self.speed = self.measured.map_or(by_rate, |[recent, lasting]| recent.max(lasting).min(by_rate));
    }

    /// The seconds in which the cursor cannot move by `places`, even if nobody who is called comes.
    ///
    /// Waiters poll again before that. Otherwise they would be taken for gone, and those who poll fast would pass them.
    pub(super) fn least_time_for(&self, places: u64, rate: f64) -> f64 {
        let factor = 1.0 + self.boost;
        PERIOD * ((factor * factor + 2.0 * places as f64 / (rate * PERIOD)).sqrt() - factor)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// Ticks for `seconds`. Those who `come` poll once a second, and stay for ten. Returns each entry's time and place.
    fn simulate(rate: f64, seats: u64, seconds: u64, comes: impl Fn(u64) -> bool) -> Vec<(f64, u64)> {
        let (mut pace, mut tokens, mut blocked_at) = (Pace::default(), rate.max(1.0), 0);
        let (mut entered, mut called) = (Vec::<(f64, u64)>::new(), VecDeque::new());
        for tick in 40..40 + 4 * seconds {
            let (now, before) = (tick * 250, pace.called());
            let time = now as f64 / 1000.0 - 10.0;
            let inside =
                |entered: &[(f64, u64)]| entered.iter().rev().take_while(|(at, _)| *at > time - 10.0).count() as u64;
            tokens = (tokens + rate / 4.0).min(rate.max(1.0));
            called.retain(|&place: &u64| {
                let (polls, may_enter) = (place % 4 == tick % 4, tokens >= 1.0 && inside(&entered) < seats);
                if polls && may_enter {
                    tokens -= 1.0;
                    entered.push((time, place));
                } else if polls {
                    blocked_at = now;
                }
                !(polls && may_enter)
            });
            let (redeemed, is_blocked) = (entered.len() as u64, now < blocked_at + 1200);
            let room = Conditions {
                now,
                is_calling: true,
                issued: 1 << 30,
                redeemed,
                rate,
                tokens,
                seats,
                inside: inside(&entered),
                is_blocked,
                stay_ms: 10_000,
            };
            pace = pace.advance(&room);
            called.extend((before..pace.called()).filter(|&place| comes(place)));
        }
        entered
    }

    /// The most people by whom anybody was passed.
    fn disorder(entered: &[(f64, u64)]) -> usize {
        (0..entered.len())
            .map(|index| entered[..index].iter().filter(|earlier| earlier.1 > entered[index].1).count())
            .max()
            .unwrap()
    }

    #[test]
    fn a_line_in_which_all_come_moves_at_the_rate_and_in_order() {
        for rate in [0.2, 2.0, 50.0] {
            let entered = simulate(rate, 1 << 20, 60, |_| true);
            assert!(entered.len() as f64 >= 0.93 * rate * 60.0, "{} at {rate}", entered.len());
            assert!(disorder(&entered) as f64 <= 2.0 * rate, "{} at {rate}", disorder(&entered));
        }
    }

    #[test]
    fn abandoned_tickets_do_not_keep_the_rate_down() {
        let last_minute =
            simulate(20.0, 1 << 20, 120, |place| place % 11 == 0).iter().filter(|(at, _)| *at >= 60.0).count();
        assert!(last_minute >= 900, "{last_minute}");
    }

    #[test]
    fn a_long_run_of_abandoned_tickets_is_passed_quickly_but_no_sooner_than_waiters_are_told() {
        let (first, _) = simulate(20.0, 1 << 20, 100, |place| place >= 20_000)[0];
        assert!((Pace::default().least_time_for(20_000, 20.0)..75.0).contains(&first), "{first}");
    }

    #[test]
    fn a_called_ticket_expires_though_the_door_is_often_blocked() {
        let advance = |pace: Pace, tick: u64| {
            let (now, is_blocked) = (1_000_000 + tick * 250, tick % 8 < 4);
            let (issued, redeemed, seats, inside, stay_ms) = (1000, tick, 1000, 0, 3000);
            pace.advance(&Conditions {
                now,
                is_calling: true,
                issued,
                redeemed,
                rate: 4.0,
                tokens: 1.0,
                seats,
                inside,
                is_blocked,
                stay_ms,
            })
        };
        assert!((0..80).fold(Pace::default(), advance).floor > 0);
    }

    #[test]
    fn seats_are_refilled_in_order_as_people_leave() {
        for seats in [1, 30] {
            let entered = simulate(50.0, seats, 120, |_| true);
            assert!(entered.len() as u64 >= 9 * seats && disorder(&entered) as u64 <= seats, "{seats}: {entered:?}");
        }
    }
}
