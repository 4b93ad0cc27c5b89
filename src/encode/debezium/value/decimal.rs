//! `numeric` and `money`.

use std::iter::repeat_n;

use super::codec::{Codec, Reading, Value, logical, loss, parse, split, structure};
use super::float;
use crate::change::ValueKind;
use crate::encode::own::write_value;
use crate::encode::schema::{Datum, Schema, Type};
use crate::encode::slot::Flaw;
use crate::shape::modes::{Debezium, DecimalMode};

const NOT_FINITE: Flaw =
    loss!("is NaN or infinite, for which Debezium writes null", "set decimal = \"string\"");
const BEYOND_DOUBLE: Flaw =
    loss!("is too large or too small for a double", "set decimal = \"string\"");
const ROUNDED: Flaw =
    loss!("has more decimal places than Debezium keeps of it", "set decimal = \"string\"");

/// How many digits fit a word, with room for a sign.
const WORD_DIGITS: usize = 18;

/// `digits` are the column's precision and scale, if it has them.
pub fn numeric(digits: Option<(i32, i32)>, mode: DecimalMode) -> Codec {
    // The JDBC driver takes a negative scale's eleven bits for a positive number.
    let scale = digits.map(|(_, scale)| (scale & 0x7ff) as usize);
    match (mode, digits.zip(scale)) {
        (DecimalMode::Double, _) => Codec::new(Type::Float64, "0", double)
            .risking(digits.is_none_or(|(precision, _)| precision > 300).then_some(BEYOND_DOUBLE)),
        (DecimalMode::String, _) => {
            Codec::new(Type::Text, "0", move |text, out| string(text, scale, out))
        }
        (DecimalMode::Precise, Some(((precision, _), scale))) => {
            let mut schema = fixed_schema(scale);
            schema.parameters.push(("connect.decimal.precision", precision.to_string()));
            Codec::new(schema, "0", move |text, out| fixed(text, scale, out)).risking([NOT_FINITE])
        }
        (DecimalMode::Precise, None) => {
            let fields = [("scale", Type::Int32.into()), ("value", Type::Bytes.into())];
            let schema = structure("data.VariableScaleDecimal", "Variable scaled decimal", fields);
            Codec::new(schema, "0", variable).risking([NOT_FINITE])
        }
    }
}

/// `places` is how many decimal places the server's locale prints.
pub fn money(places: usize, modes: &Debezium) -> Codec {
    let scale = usize::from(modes.money_fraction_digits);
    let amount = match modes.decimal {
        DecimalMode::Precise => {
            Codec::new(fixed_schema(scale), "0", move |text, out| fixed(text, scale, out))
        }
        DecimalMode::Double => numeric(None, DecimalMode::Double),
        DecimalMode::String => {
            Codec::text(Type::Text).with_zero(Datum::Text(format!("{:.scale$}", 0.0)))
        }
    };
    let (kind, zero) = (ValueKind::Money { scale: places }, amount.zero.clone());
    let codec = Codec::new(amount.schema.clone(), &"0".repeat(places + 1), move |text, scratch| {
        write_value(&kind, text, scratch).ok()?;
        let unquoted = &scratch[1..scratch.len() - 1];
        let (value, loss) = amount.datum(unquoted, &mut Vec::new()).ok()?;
        Some(Reading { value: Value::Built(value), loss })
    });
    codec
        .with_zero(zero)
        .risking((modes.decimal == DecimalMode::Precise && scale < places).then_some(ROUNDED))
}

fn fixed_schema(scale: usize) -> Schema {
    Schema { parameters: vec![("scale", scale.to_string())], ..logical(Type::Bytes, "Decimal") }
}

/// Java's name for a value that is no number.
pub fn special(text: &[u8]) -> Option<&'static [u8]> {
    match text {
        b"NaN" => Some(b"NAN"),
        b"Infinity" => Some(b"POSITIVE_INFINITY"),
        b"-Infinity" => Some(b"NEGATIVE_INFINITY"),
        _ => None,
    }
}

fn double<'a>(text: &'a [u8], out: &'a mut Vec<u8>) -> Option<Reading<'a>> {
    let number: f64 = parse(text)?;
    let beyond =
        (number == 0.0 || number.is_infinite()) && text.iter().any(|c| matches!(c, b'1'..=b'9'));
    float::spell(number, out).lossy_if(beyond, BEYOND_DOUBLE)
}

fn string<'a>(text: &'a [u8], scale: Option<usize>, out: &'a mut Vec<u8>) -> Option<Reading<'a>> {
    if let Some(name) = special(text) {
        return Value::Text(name).exact();
    }
    let fraction = Digits::of(text)?.fraction;
    let Some(scale) = scale.filter(|scale| *scale >= fraction.len()) else {
        return Value::Text(text).exact();
    };
    out.extend_from_slice(split(text, b'.').0);
    out.extend((scale > 0).then_some(b'.'));
    out.extend(fraction.iter().copied().chain(repeat_n(b'0', scale - fraction.len())));
    Value::Text(out).exact()
}

fn fixed<'a>(text: &'a [u8], scale: usize, out: &'a mut Vec<u8>) -> Option<Reading<'a>> {
    if special(text).is_some() {
        return Value::Null.lossy(NOT_FINITE);
    }
    let digits = Digits::of(text)?;
    digits.write_unscaled(scale, out);
    Value::Bytes(out).lossy_if(digits.fraction.len() > scale, ROUNDED)
}

fn variable<'a>(text: &'a [u8], out: &'a mut Vec<u8>) -> Option<Reading<'a>> {
    if special(text).is_some() {
        return Value::Null.lossy(NOT_FINITE);
    }
    let digits = Digits::of(text)?;
    digits.write_unscaled(digits.fraction.len(), out);
    Value::Scaled(digits.fraction.len() as i64, out).exact()
}

struct Digits<'a> {
    negative: bool,
    whole: &'a [u8],
    /// Without trailing zeros.
    fraction: &'a [u8],
}

impl<'a> Digits<'a> {
    fn of(text: &'a [u8]) -> Option<Self> {
        let unsigned = text.strip_prefix(b"-");
        let (whole, mut fraction) = split(unsigned.unwrap_or(text), b'.');
        while let [rest @ .., b'0'] = fraction {
            fraction = rest;
        }
        let well_formed = !whole.is_empty() && whole.iter().chain(fraction).all(u8::is_ascii_digit);
        well_formed.then_some(Self { negative: unsigned.is_some(), whole, fraction })
    }

    /// The number times ten to the `scale`, rounded half up, in the fewest bytes of two's complement.
    fn write_unscaled(&self, scale: usize, out: &mut Vec<u8>) {
        let (kept, dropped) = self.fraction.split_at(scale.min(self.fraction.len()));
        let digits = self.whole.iter().chain(kept).map(|c| c - b'0');
        let digits = digits.chain(repeat_n(0, scale - kept.len()));
        let sign: i128 = if self.negative { -1 } else { 1 };
        let rounding = sign * i128::from(dropped.first().is_some_and(|c| *c >= b'5'));
        if self.whole.len() + scale <= i128::MAX.ilog10() as usize {
            out.extend((sign * number(digits) + rounding).to_be_bytes());
        } else {
            let digits: Vec<u8> = digits.collect();
            let mut words = vec![0u64; digits.len() / WORD_DIGITS + 2];
            for chunk in digits.rchunks(WORD_DIGITS).rev() {
                multiply_add(
                    &mut words,
                    10i128.pow(WORD_DIGITS as u32),
                    sign * number(chunk.iter().copied()),
                );
            }
            multiply_add(&mut words, 1, rounding);
            out.extend(words.iter().rev().flat_map(|word| word.to_be_bytes()));
        }
        let repeats_sign = |pair: &&[u8]| pair[0].cast_signed() == pair[1].cast_signed() >> 7;
        out.drain(..out.windows(2).take_while(repeats_sign).count());
    }
}

fn number(digits: impl Iterator<Item = u8>) -> i128 {
    digits.fold(0, |number, digit| number * 10 + i128::from(digit))
}

/// `words` are a number in two's complement, with the lowest first.
fn multiply_add(words: &mut [u64], factor: i128, mut carry: i128) {
    for word in words {
        let sum = i128::from(*word) * factor + carry;
        (*word, carry) = (sum as u64, sum >> 64);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn unscaled(text: &str, scale: usize) -> Vec<u8> {
        let mut out = Vec::new();
        fixed(text.as_bytes(), scale, &mut out).unwrap();
        out
    }

    #[test]
    fn a_decimal_takes_the_fewest_bytes_and_rounds_half_up() {
        let texts = ["0", "1.27", "1.28", "-1.28", "-1.29", "0.004", "0.005", "-0.005"];
        let bytes = texts.map(|text| const_hex::encode(unscaled(text, 2)));
        assert_eq!(bytes.join(" "), "00 7f 0080 80 ff7f 00 01 ff");
    }

    proptest! {
        #[test]
        fn long_multiplication_agrees_with_the_machines(sign in "-?", digits in "[0-9]{1,25}\\.[0-9]{12}") {
            let padded = format!("{sign}{}{digits}", "0".repeat(40));
            prop_assert_eq!(unscaled(&padded, 10), unscaled(&format!("{sign}{digits}"), 10));
        }
    }
}
