//! Floats as Java spells them since version 19: with the fewest digits that tell them apart.

use std::fmt::LowerExp;
use std::io::Write;

use super::codec::{Codec, Value, parse, split};
use crate::encode::schema::{Datum, Type};

pub fn single() -> Codec {
    Codec::new(Type::Float32, "0", |text, scratch| spell(parse::<f32>(text)?, scratch).exact())
}

pub fn double() -> Codec {
    Codec::new(Type::Float64, "0", |text, scratch| spell(parse::<f64>(text)?, scratch).exact())
}

pub fn datum(number: f64) -> Datum {
    spell(number, &mut Vec::new()).into_datum().expect("a number is ASCII")
}

pub fn spell<F: LowerExp + Into<f64> + Copy>(number: F, out: &mut Vec<u8>) -> Value<'_> {
    let wide: f64 = number.into();
    if !wide.is_finite() {
        return Value::Number(match wide {
            f64::INFINITY => br#""Infinity""#,
            f64::NEG_INFINITY => br#""-Infinity""#,
            _ => br#""NaN""#,
        });
    }
    out.clear();
    write!(out, "{number:e}").expect("memory takes any text");
    if !out.contains(&b'.') {
        // Java always writes two digits, and for the very smallest numbers the second is no zero.
        out.clear();
        write!(out, "{number:.1e}").expect("memory takes any text");
    }
    let (mantissa, exponent) = split(out, b'e');
    let (end, exponent) = (mantissa.len(), parse::<i32>(exponent).expect("it was just written"));
    match exponent {
        -3..7 => {
            out.truncate(end);
            move_point(out, exponent);
        }
        _ => out[end] = b'E',
    }
    Value::Number(out)
}

/// Multiplies a number that has one digit before its point by a power of ten.
fn move_point(number: &mut Vec<u8>, exponent: i32) {
    let first = usize::from(number[0] == b'-');
    number.remove(first + 1);
    if exponent < 0 {
        number.pop_if(|last| *last == b'0');
        number.splice(first..first, b"0.00"[..(1 - exponent) as usize].iter().copied());
    } else {
        let point = first + 1 + exponent as usize;
        number.resize(number.len().max(point + 1), b'0');
        number.insert(point, b'.');
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn spelled(number: f64) -> String {
        let Datum::Number(text) = datum(number) else { unreachable!() };
        text
    }

    #[test]
    fn plain_notation_is_for_a_thousandth_up_to_ten_million() {
        let numbers = [0.0, -0.0, 0.001, 0.0009, -0.0125, 0.5, 100.0, 9999999.0, 1e7, 2e23, 5e-324];
        assert_eq!(
            numbers.map(spelled).join(" "),
            "0.0 -0.0 0.001 9.0E-4 -0.0125 0.5 100.0 9999999.0 1.0E7 2.0E23 4.9E-324"
        );
    }

    proptest! {
        #[test]
        fn a_float_reads_back_as_itself(number in prop_oneof![any::<f64>(), -1e8..1e8, -0.1..0.1]) {
            let read: f64 = spelled(number).parse().unwrap();
            prop_assert_eq!(read.to_bits(), number.to_bits());
        }
    }
}
