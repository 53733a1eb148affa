//! Twelve loops for a year, with both clock changes, sleeps and a restart at every look.

use jiff::civil::{Date, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::support::*;

type Days = fn(Date) -> bool;
type Times = &'static [(i8, i8)];

fn weekday(day: Date) -> i8 {
    day.weekday().to_monday_one_offset()
}

/// A schedule and its zone, and the same as days and times, for working out its slots here.
const LOOPS: [(&str, &str, Days, Times); 12] = [
    ("0 9 * * 1-5", "Europe/Berlin", |day| weekday(day) <= 5, &[(9, 0)]),
    ("30 2 * * *", "Europe/Berlin", |_| true, &[(2, 30)]),
    ("30 1,13 * * 0", "America/New_York", |day| weekday(day) == 7, &[(1, 30), (13, 30)]),
    ("sunday 2:15am", "America/New_York", |day| weekday(day) == 7, &[(2, 15)]),
    ("0 0 13 * 5", "UTC", |day| day.day() == 13 || weekday(day) == 5, &[(0, 0)]),
    ("mon, thu 6:30pm", "Asia/Kolkata", |day| [1, 4].contains(&weekday(day)), &[(18, 30)]),
    ("weekends 10am", "Europe/London", |day| weekday(day) > 5, &[(10, 0)]),
    ("0 2 * * 7", "Australia/Sydney", |day| weekday(day) == 7, &[(2, 0)]),
    ("0 12 1 * *", "Pacific/Auckland", |day| day.day() == 1, &[(12, 0)]),
    ("59 23 31 * *", "America/Los_Angeles", |day| day.day() == 31, &[(23, 59)]),
    ("every 7d", "Europe/Berlin", |day| weekday(day) == 4, &[]),
    ("at 2027-07-01 09:00", "Asia/Tokyo", |day| day == date(2027, 7, 1), &[(9, 0)]),
];

fn slots(zone: &str, days: Days, times: Times) -> Vec<Timestamp> {
    // An interval has no time of day: it counts from 1970 in UTC.
    let (zone, times) =
        if times.is_empty() { (TimeZone::UTC, &[(0, 0)][..]) } else { (TimeZone::get(zone).unwrap(), times) };
    let all = std::iter::successors(Some(date(2026, 12, 30)), |day| day.tomorrow().ok()).take(380);
    let at = |day: Date, (hour, minute): (i8, i8)| {
        // A time in a gap is the gap's end, and one that comes twice is the first.
        let minutes = (0..=60).map(|more| day.at(hour, minute, 0, 0) + SignedDuration::from_mins(more));
        let real =
            |local| Some(zone.to_timestamp(local).unwrap()).filter(|time| zone.to_datetime(*time) == local);
        minutes.into_iter().find_map(real).unwrap()
    };
    all.filter(|day| days(*day)).flat_map(|day| times.iter().map(move |time| at(day, *time))).collect()
}

#[test]
fn each_slot_of_a_year_has_exactly_one_run_skip_or_miss() {
    let (world, mut random) = (World::new(), fastrand::Rng::with_seed(1));
    for (n, (schedule, zone, ..)) in LOOPS.iter().enumerate() {
        let job = ["", "gate: exit 0", "verify: exit 1"][n % 3];
        world.add_loop(
            &format!("l{n}"),
            &format!("schedule: {schedule}\ntimezone: {zone}\n{COUNT}\n{job}"),
            "",
        );
    }
    let start: Timestamp = "2027-01-01T00:00:30Z".parse().unwrap();
    let mut now = start;
    let end = loop {
        world.at(&now.to_string()).cli(&["serve", "--once"]);
        if now.duration_since(start) > SignedDuration::from_hours(365 * 24) {
            break now;
        }
        // Awake through the weekends on which clocks change, and otherwise mostly asleep.
        let is_changing = ["03-13", "03-14", "03-27", "03-28", "10-30", "10-31", "11-06", "11-07"]
            .contains(&&now.to_string()[5..10]);
        now +=
            SignedDuration::from_mins(if is_changing { random.i64(60..240) } else { random.i64(300..4000) });
    };
    let mut seen = std::collections::BTreeSet::new();
    for (n, (schedule, zone, days, times)) in LOOPS.into_iter().enumerate() {
        let runs = world.json(&["status", &format!("l{n}")])["runs"].as_array().unwrap().clone();
        let traced: Vec<Timestamp> =
            runs.iter().rev().map(|run| text(&run["slot"]).parse().unwrap()).collect();
        let owed: Vec<_> =
            slots(zone, days, times).into_iter().filter(|slot| (start..=end).contains(slot)).collect();
        assert_eq!(traced, owed, "{schedule}");
        let ran = runs.iter().filter(|run| run["status"] == "ok" || run["status"] == "failed");
        assert_eq!(ran.count(), world.times_run(&format!("l{n}")), "{schedule}");
        seen.extend(runs.iter().map(|run| text(&run["status"]).to_string()));
    }
    assert_eq!(Vec::from_iter(seen), ["failed", "missed", "ok", "skipped"]);
}
