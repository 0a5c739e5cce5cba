//! What a YAML scalar means to Kubernetes' Go tooling: most of YAML 1.1, with Go's number syntax, passed through JSON.
//!
//! Errors are fixed strings, so they cannot quote the payload.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde_json::Value;

use crate::rules::footprint::REPARSED_KEY;

const GO_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::RequireCanonical),
);

/// A scalar before JSON. Integers and floats stay apart because they are spelled differently as keys.
#[derive(Clone)]
pub(super) enum Scalar {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(String),
}

impl Scalar {
    /// Reads a scalar that has neither quotes nor a tag.
    pub fn plain(text: &str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Self::Bool(false),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            _ => number(text).unwrap_or_else(|| Self::Text(text.into())),
        }
    }

    /// Reads a scalar tagged `!!<tag>`. A tag that Go does not know leaves a string.
    pub fn tagged(tag: &str, text: &str) -> Result<Self, &'static str> {
        match (tag, Self::plain(text)) {
            ("binary", _) => binary(text),
            ("float", Self::Int(int)) => Ok(Self::Float(int as f64)),
            ("null", fit @ Self::Null)
            | ("bool", fit @ Self::Bool(_))
            | ("int", fit @ Self::Int(_))
            | ("float", fit @ Self::Float(_)) => Ok(fit),
            ("null" | "bool" | "int" | "float", _) => Err("the value is not of its tag's type; fix or remove the tag"),
            _ => Ok(Self::Text(text.into())),
        }
    }

    pub fn into_value(self) -> Result<Value, &'static str> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(flag) => flag.into(),
            // Go holds every JSON number as a float, so integers past 2^53 round.
            Self::Int(int) => json_number(int as f64),
            Self::Float(float) if float.is_finite() => json_number(float),
            Self::Float(_) => return Err("JSON has no infinity or NaN; put the value in quotes to make it a string"),
            Self::Text(text) => text.into(),
        })
    }

    pub fn into_key(self) -> Result<String, &'static str> {
        Ok(match self {
            Self::Null => return Err("a key is empty or null; name it, or put it in quotes"),
            Self::Bool(flag) => flag.to_string(),
            Self::Int(int) => int.to_string(),
            Self::Float(float) => float_key(float as f32),
            Self::Text(text) if text == REPARSED_KEY => {
                return Err("the key is reserved by the JSON reader; rename it");
            }
            Self::Text(text) => text,
        })
    }
}

fn number(text: &str) -> Option<Scalar> {
    match text.bytes().next()? {
        b'0'..=b'9' | b'+' | b'-' => {}
        // After a leading dot, and only there, an underscore needs a digit on each side.
        b'.' if text.match_indices('_').all(|(at, _)| is_digit(text, at - 1) && is_digit(text, at + 1)) => {}
        _ => return None,
    }
    let bare = text.replace('_', "");
    // Rust's grammar for floats is Go's, but for words such as `-inf`, which are not finite.
    let float = || bare.parse().ok().filter(|float: &f64| float.is_finite());
    integer(&bare).map(Scalar::Int).or_else(|| float().map(Scalar::Float))
}

fn is_digit(text: &str, at: usize) -> bool {
    text.as_bytes().get(at).is_some_and(u8::is_ascii_digit)
}

/// A Go integer literal that fits `int64` or, if it has no sign, `uint64`.
fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        // Go takes a sign after the prefix in this one spelling.
        return i64::from_str_radix(text.strip_prefix("0b")?, 2).ok().map(i128::from);
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let int = if text.starts_with('-') { -magnitude } else { magnitude };
    (unsigned.len() == text.len() || i64::try_from(int).is_ok()).then_some(int)
}

/// Go writes a whole float without a fraction, so `replicas: 3.0` reaches the API server as an integer.
fn json_number(float: f64) -> Value {
    const EXACT: f64 = (1u64 << 53) as f64;
    if float.fract() != 0.0 {
        float.into()
    } else if float.abs() <= EXACT {
        (float as i64).into()
    } else {
        // The shortest digits that name the float, padded with zeros.
        let digits = float.to_string();
        digits
            .parse::<i64>()
            .map(Value::from)
            .or_else(|_| digits.parse::<u64>().map(Value::from))
            .unwrap_or(float.into())
    }
}

/// Go's `%g` at single precision.
fn float_key(float: f32) -> String {
    let scientific = format!("{float:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((_, -4..=5)) => float.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None if float.is_nan() => ".nan".into(),
        None => scientific.replace("inf", ".inf"),
    }
}

/// Go's JSON encoder replaces each byte that is not UTF-8.
fn binary(text: &str) -> Result<Scalar, &'static str> {
    let bytes = GO_BASE64.decode(text.replace('\n', "")).map_err(|_| "a !!binary value must be base64")?;
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    Ok(Scalar::Text(text))
}
