//! Dates, times and timestamps under each `time` mode.

use super::codec::{Codec, Value, logical, loss, semantic, split};
use super::moment::{DAY, Moment, SECOND, clock, number, write_clock};
use crate::encode::schema::{Datum, Schema, Type};
use crate::encode::slot::Flaw;
use crate::shape::modes::TimeMode;

const EPOCH: &str = "1970-01-01 00:00:00";
/// What Debezium writes for `infinity` and `-infinity`. No finite value reaches these.
const ENDLESS_MILLIS: [i64; 2] = [9_223_372_036_825_200_000, -9_223_372_036_832_400_000];
const ENDLESS_DAYS: [i64; 2] = [2_146_033_979, -2_147_472_691];

const OVERFLOWS: Flaw =
    loss!("is too far from 1970 for Debezium's 64 bits", "set time = \"isostring\"");
const END_OF_DAY: Flaw =
    loss!("is 24:00:00, for which Debezium writes 00:00:00", "set time = \"adaptive\"");
const TRUNCATED: Flaw =
    loss!("has microseconds, which Debezium drops here", "set time = \"microseconds\"");
const ODD_ZONE: Flaw = loss!("has a zone with seconds, for which Debezium writes null");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    Millis,
    /// Milliseconds whatever the column holds, as the user has chosen.
    Connect,
    Micros,
    Nanos,
    Iso,
}

impl Unit {
    fn of(precision: usize, mode: TimeMode) -> Self {
        match mode {
            TimeMode::Adaptive | TimeMode::AdaptiveTimeMicroseconds if precision <= 3 => {
                Unit::Millis
            }
            TimeMode::Connect => Unit::Connect,
            TimeMode::Isostring => Unit::Iso,
            TimeMode::Nanoseconds => Unit::Nanos,
            _ => Unit::Micros,
        }
    }

    /// `narrow` is the type that holds milliseconds.
    fn schema(self, name: &str, narrow: Type) -> Schema {
        match self {
            Unit::Millis => semantic(narrow, &format!("time.{name}")),
            Unit::Connect => logical(narrow, name),
            Unit::Micros => semantic(Type::Int64, &format!("time.Micro{name}")),
            Unit::Nanos => semantic(Type::Int64, &format!("time.Nano{name}")),
            Unit::Iso => semantic(Type::Text, &format!("time.Iso{name}")),
        }
    }
}

/// An index into the pairs of what stands for the infinities.
#[inline]
fn endless(text: &[u8]) -> Option<usize> {
    text.ends_with(b"infinity").then(|| usize::from(text[0] == b'-'))
}

pub fn date(mode: TimeMode) -> Codec {
    let unit = match Unit::of(0, mode) {
        Unit::Micros | Unit::Nanos => Unit::Millis,
        unit => unit,
    };
    Codec::new(unit.schema("Date", Type::Int32), EPOCH, move |text, out| {
        let end = endless(text).map(|end| Moment { days: ENDLESS_DAYS[end], micros: 0 });
        let moment = end.or_else(|| Moment::parse(text))?;
        if unit != Unit::Iso {
            return Value::Integer(moment.days).exact();
        }
        moment.write_date(out);
        out.push(b'Z');
        Value::Text(out).exact()
    })
}

pub fn time(precision: usize, mode: TimeMode) -> Codec {
    let precision = if mode == TimeMode::AdaptiveTimeMicroseconds { 6 } else { precision };
    let unit = Unit::of(precision, mode);
    Codec::new(unit.schema("Time", Type::Int32), "00:00:00", move |text, out| {
        let micros = clock(text)?;
        match unit {
            Unit::Millis => Value::Integer(micros / 1000).lossy_if(micros % 1000 != 0, TRUNCATED),
            Unit::Connect => Value::Integer(micros / 1000).exact(),
            Unit::Micros => Value::Integer(micros).exact(),
            Unit::Nanos => Value::Integer(micros * 1000).exact(),
            Unit::Iso => {
                write_clock(micros % DAY, 0, out);
                Value::Text(out).lossy_if(micros == DAY, END_OF_DAY)
            }
        }
    })
    .risking((unit == Unit::Iso).then_some(END_OF_DAY))
}

pub fn time_with_zone() -> Codec {
    Codec::new(semantic(Type::Text, "time.ZonedTime"), "00:00:00+00", |text, out| {
        let (time, zone) = text.split_at(text.iter().position(|c| b"+-".contains(c))?);
        let (hours, rest) = split(&zone[1..], b':');
        let minutes = match split(rest, b':') {
            (b"", _) => 0,
            (minutes, b"") => number(minutes)?,
            _ => return Value::Null.lossy(ODD_ZONE),
        };
        let offset = (number(hours)? * 60 + minutes).checked_mul(60 * SECOND)?;
        let micros = clock(time)?;
        let utc = micros.checked_add(if zone[0] == b'-' { offset } else { -offset })?;
        write_clock(if offset == 0 { micros } else { utc.rem_euclid(DAY) }, 0, out);
        Value::Text(out).exact()
    })
    .risking([ODD_ZONE])
}

pub fn timestamp(precision: usize, mode: TimeMode) -> Codec {
    let unit = Unit::of(precision, mode);
    Codec::new(unit.schema("Timestamp", Type::Int64), EPOCH, move |text, out| {
        let moment = match (endless(text), unit) {
            (Some(end), Unit::Micros | Unit::Nanos) => {
                return Value::Integer([i64::MAX, i64::MIN][end]).exact();
            }
            (Some(end), Unit::Millis | Unit::Connect) => {
                return Value::Integer(ENDLESS_MILLIS[end]).exact();
            }
            (Some(end), Unit::Iso) => {
                let (millis, day) = (ENDLESS_MILLIS[end], DAY / 1000);
                Moment { days: millis.div_euclid(day), micros: millis.rem_euclid(day) * 1000 }
            }
            (None, _) => Moment::parse(text)?,
        };
        let Moment { days, micros } = moment;
        match unit {
            Unit::Millis | Unit::Connect => {
                Value::Integer(days.checked_mul(DAY / 1000)?.checked_add(micros / 1000)?)
                    .lossy_if(unit == Unit::Millis && micros % 1000 != 0, TRUNCATED)
            }
            Unit::Micros => {
                // Java's conversion saturates, and the addition after it wraps.
                let seconds = days * (DAY / SECOND) + micros / SECOND;
                let sum = seconds.saturating_mul(SECOND).wrapping_add(micros % SECOND);
                Value::Integer(sum).lossy_if(Moment::from_micros(sum) != moment, OVERFLOWS)
            }
            Unit::Nanos => {
                let nanos = days.checked_mul(DAY * 1000).zip(micros.checked_mul(1000));
                let nanos = nanos.and_then(|(day, time)| day.checked_add(time));
                nanos.map_or(Value::Null, Value::Integer).lossy_if(nanos.is_none(), OVERFLOWS)
            }
            Unit::Iso => {
                moment.write(0, out);
                Value::Text(out).exact()
            }
        }
    })
    .risking(matches!(unit, Unit::Micros | Unit::Nanos).then_some(OVERFLOWS))
}

pub fn timestamp_with_zone(precision: usize) -> Codec {
    let codec = Codec::new(semantic(Type::Text, "time.ZonedTimestamp"), EPOCH, move |text, out| {
        if endless(text).is_some() {
            return Value::Text(text).exact();
        }
        Moment::parse(text)?.write(precision, out);
        Value::Text(out).exact()
    });
    codec.with_zero(Datum::Text("1970-01-01T00:00:00Z".into()))
}
