//! Dates and times of day between PostgreSQL's text, numbers, and Java's ISO 8601.
//!
//! Both reach far beyond the year 9999, where the date libraries end. The calendar repeats every
//! 400 years, so a date is moved into their range and back.

use jiff::SignedDuration;
use jiff::civil::{Date, date};

use super::codec::split;

pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;
const DAYS_IN_400_YEARS: i64 = 146_097;
const EPOCH: Date = date(1970, 1, 1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    /// Since 1970.
    pub days: i64,
    /// Since midnight.
    pub micros: i64,
}

impl Moment {
    /// A date, or a timestamp without a zone or in UTC.
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let before_christ = text.strip_suffix(b" BC");
        let text = before_christ.unwrap_or(text);
        let (year, rest) = split(text.strip_suffix(b"+00").unwrap_or(text), b'-');
        let ([m1, m2, b'-', d1, d2], time) = rest.split_first_chunk()? else { return None };
        let year = if before_christ.is_some() { 1 - number(year)? } else { number(year)? };
        let (month, day) = (number(&[*m1, *m2])? as i8, number(&[*d1, *d2])? as i8);
        let near = Date::new(year.rem_euclid(400) as i16, month, day).ok()?;
        let days =
            near.duration_since(EPOCH).as_hours() / 24 + year.div_euclid(400) * DAYS_IN_400_YEARS;
        let micros = if time.is_empty() { 0 } else { clock(time.strip_prefix(b" ")?)? };
        Some(Self { days, micros })
    }

    pub fn from_micros(micros: i64) -> Self {
        Self { days: micros.div_euclid(DAY), micros: micros.rem_euclid(DAY) }
    }

    pub fn write_date(&self, out: &mut Vec<u8>) {
        let near = EPOCH + SignedDuration::from_hours(self.days.rem_euclid(DAYS_IN_400_YEARS) * 24);
        let year = i64::from(near.year()) + self.days.div_euclid(DAYS_IN_400_YEARS) * 400;
        match year {
            ..0 => out.push(b'-'),
            10_000.. => out.push(b'+'),
            _ => {}
        }
        write_padded(year.abs(), 4, out);
        for part in [near.month(), near.day()] {
            out.push(b'-');
            write_padded(part.into(), 2, out);
        }
    }

    pub fn write(&self, places: usize, out: &mut Vec<u8>) {
        self.write_date(out);
        out.push(b'T');
        write_clock(self.micros, places, out);
    }
}

/// Microseconds since midnight, up to the next one.
#[inline]
pub fn clock(text: &[u8]) -> Option<i64> {
    let ([h1, h2, b':', m1, m2, b':', s1, s2], rest) = text.split_first_chunk()? else {
        return None;
    };
    let seconds = number(&[*h1, *h2])? * 3600 + number(&[*m1, *m2])? * 60 + number(&[*s1, *s2])?;
    let fraction = if rest.is_empty() { 0 } else { fraction(rest.strip_prefix(b".")?)? };
    Some(seconds * SECOND + fraction).filter(|micros| *micros <= DAY)
}

/// Microseconds, from what follows a decimal point.
#[inline]
pub fn fraction(digits: &[u8]) -> Option<i64> {
    let missing = 6usize.checked_sub(digits.len())?;
    Some(if digits.is_empty() { 0 } else { number(digits)? * 10i64.pow(missing as u32) })
}

/// A time of day in UTC.
pub fn write_clock(micros: i64, places: usize, out: &mut Vec<u8>) {
    let seconds = micros / SECOND;
    for part in [seconds / 3600, seconds / 60 % 60] {
        write_padded(part, 2, out);
        out.push(b':');
    }
    write_padded(seconds % 60, 2, out);
    write_fraction(micros % SECOND, places, out);
    out.push(b'Z');
}

/// With at least `places` digits, and no more zeros than that needs.
pub fn write_fraction(micros: i64, places: usize, out: &mut Vec<u8>) {
    out.push(b'.');
    let shortest = out.len() + places;
    write_padded(micros, 6, out);
    while out.len() > shortest && out.pop_if(|last| *last == b'0').is_some() {}
    out.pop_if(|last| *last == b'.');
}

#[inline]
fn write_padded(number: i64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number).as_bytes();
    out.extend(std::iter::repeat_n(b'0', width.saturating_sub(digits.len())));
    out.extend_from_slice(digits);
}

#[inline]
pub fn number(digits: &[u8]) -> Option<i64> {
    let well_formed = matches!(digits.len(), 1..=10) && digits.iter().all(u8::is_ascii_digit);
    well_formed.then(|| digits.iter().fold(0, |number, c| number * 10 + i64::from(c - b'0')))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_timestamp_is_the_one_that_a_calendar_gives(micros in -62_000_000_000 * SECOND..250_000_000_000 * SECOND) {
            let timestamp = jiff::Timestamp::from_microsecond(micros).unwrap();
            let printed = timestamp.strftime("%Y-%m-%d %T%.f+00").to_string();
            let (moment, mut out) = (Moment::parse(printed.as_bytes()).unwrap(), Vec::new());
            prop_assert_eq!(moment, Moment::from_micros(micros));
            moment.write(0, &mut out);
            prop_assert_eq!(String::from_utf8(out).unwrap(), timestamp.to_string());
        }
    }
}
