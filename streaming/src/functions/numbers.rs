//! Numbers to and from text, as Java has them.

use std::{fmt::LowerExp, io::Write};

/// Rounds half away from zero. `None` if it is not a number, or has too many digits.
pub fn decimal(text: &str, precision: u8, scale: i8) -> Option<i128> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    // Spark drops thousands separators, wherever they are.
    let digits = || whole.bytes().chain(fraction.bytes()).filter(|byte| *byte != b',');
    let count =
        digits().try_fold(0_i64, |count, byte| byte.is_ascii_digit().then_some(count + 1)).filter(|n| *n > 0)?;
    let decimals = fraction.bytes().filter(u8::is_ascii_digit).count() as i64;
    let kept = count - decimals + i64::from(exponent) + i64::from(scale);
    let mut rest = digits().map(|byte| i128::from(byte - b'0'));
    let mut value = rest
        .by_ref()
        .take(kept.max(0) as usize)
        .try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit))?;
    if kept > count && value != 0 {
        value = value.checked_mul(10_i128.checked_pow(u32::try_from(kept - count).ok()?)?)?;
    } else if kept >= 0 && rest.next().is_some_and(|digit| digit >= 5) {
        value = value.checked_add(1)?;
    }
    (value < 10_i128.pow(precision.into())).then_some(if mantissa.starts_with('-') { -value } else { value })
}

/// The spellings that Spark takes for what JSON and CSV have no digits for.
pub fn not_finite(text: &str) -> Option<f64> {
    match text {
        "NaN" => Some(f64::NAN),
        "Infinity" | "+Infinity" | "+INF" => Some(f64::INFINITY),
        "-Infinity" | "-INF" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

/// Java's `toString`, which turns to an exponent outside 0.001 to 10,000,000. What is not finite is quoted.
pub fn write_float<F: Into<f64> + Copy + LowerExp + std::fmt::Debug>(value: F, out: &mut Vec<u8>) {
    let wide: f64 = value.into();
    // Writing to a `Vec` cannot fail.
    let _ = if wide.is_nan() {
        out.write_all(b"\"NaN\"")
    } else if wide.is_infinite() {
        out.write_all(if wide > 0.0 { b"\"Infinity\"" } else { b"\"-Infinity\"" })
    } else if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        write!(out, "{value:?}")
    } else {
        let text = format!("{value:e}");
        out.write_all(text.replace('e', if text.contains('.') { "E" } else { ".0E" }).as_bytes())
    };
}
