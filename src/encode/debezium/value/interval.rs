//! `interval`, as a number of microseconds or in ISO 8601.

use std::io::Write;

use super::codec::{Codec, Value, loss, parse, semantic, split};
use super::moment::{DAY, SECOND, fraction, write_fraction};
use crate::encode::schema::Type;
use crate::encode::slot::Flaw;
use crate::shape::modes::IntervalMode;

const DAYS_IN_A_MONTH: f64 = 365.25 / 12.0;

const APPROXIMATED: Flaw = loss!(
    "is an interval that Debezium's count of microseconds only approximates",
    "set interval = \"string\""
);
const ENDLESS: Flaw = loss!("is an infinite interval, for which Debezium writes zero");

#[derive(Default)]
struct Interval {
    years: i64,
    months: i64,
    days: i64,
    micros: i64,
}

pub fn codec(mode: IntervalMode) -> Codec {
    let schema = match mode {
        IntervalMode::Numeric => semantic(Type::Int64, "time.MicroDuration"),
        IntervalMode::String => semantic(Type::Text, "time.Interval"),
    };
    Codec::new(schema, "PT0S", move |text, out| {
        let endless = text.ends_with(b"infinity");
        let interval = if endless { Interval::default() } else { Interval::parse(text)? };
        if mode == IntervalMode::String {
            interval.write(out);
            return Value::Text(out).lossy_if(endless, ENDLESS);
        }
        let micros = interval.approximate();
        let flaw = if endless { ENDLESS } else { APPROXIMATED };
        Value::Integer(micros).lossy_if(endless || interval.exact() != Some(micros), flaw)
    })
    .risking([ENDLESS])
    .risking((mode == IntervalMode::Numeric).then_some(APPROXIMATED))
}

impl Interval {
    /// From `P1Y2M-3DT4H5M6.7S`.
    fn parse(text: &[u8]) -> Option<Self> {
        let (mut interval, (date, time)) = (Self::default(), split(text.strip_prefix(b"P")?, b'T'));
        for part in date.split_inclusive(u8::is_ascii_uppercase) {
            match part.split_last()? {
                (b'Y', count) => interval.years = parse::<i32>(count)?.into(),
                (b'M', count) => interval.months = parse::<i32>(count)?.into(),
                (b'D', count) => interval.days = parse::<i32>(count)?.into(),
                _ => return None,
            }
        }
        for part in time.split_inclusive(u8::is_ascii_uppercase) {
            let (unit, count) = part.split_last()?;
            let (whole, digits) = split(count, b'.');
            let seconds = [3600, 60, 1][b"HMS".iter().position(|known| known == unit)?];
            let fraction = fraction(digits)? * if whole.starts_with(b"-") { -1 } else { 1 };
            let micros =
                parse::<i64>(whole)?.checked_mul(seconds * SECOND)?.checked_add(fraction)?;
            interval.micros = interval.micros.checked_add(micros)?;
        }
        Some(interval)
    }

    /// Hours, minutes, and the microseconds that are left. All have the same sign.
    fn time(&self) -> (i64, i64, i64) {
        let minutes = self.micros / (60 * SECOND);
        (minutes / 60, minutes % 60, self.micros % (60 * SECOND))
    }

    /// A month has no length.
    fn exact(&self) -> Option<i64> {
        let micros = self.days.checked_mul(DAY)?.checked_add(self.micros);
        micros.filter(|_| self.years == 0 && self.months == 0)
    }

    /// Debezium reckons in doubles and cuts the result off, so the order of the steps matters.
    fn approximate(&self) -> i64 {
        let (hours, minutes, micros) = self.time();
        let days = (self.years * 12 + self.months) as f64 * DAYS_IN_A_MONTH + self.days as f64;
        let minutes = (days * 24.0 + hours as f64) * 60.0 + minutes as f64;
        ((minutes * 60.0 + micros as f64 / 1e6) * 1e6) as i64
    }

    fn write(&self, out: &mut Vec<u8>) {
        let (Self { years, months, days, .. }, (hours, minutes, micros)) = (self, self.time());
        let (sign, seconds) = (if micros < 0 { "-" } else { "" }, micros.abs() / SECOND);
        write!(out, "P{years}Y{months}M{days}DT{hours}H{minutes}M{sign}{seconds}")
            .expect("memory takes any text");
        write_fraction(micros.abs() % SECOND, 0, out);
        out.push(b'S');
    }
}
