//! Whether a live object still says what we wrote, allowing for what an API server adds and respells.

use serde_json::Value;

/// Whether every field of `wanted` is in `live`.
pub fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Null) => true,
        (Value::Object(_) | Value::Null, Value::Object(wanted)) => wanted.iter().all(|(key, wanted)| {
            let is_amounts = matches!(key.as_str(), "limits" | "requests" | "hard");
            // A map keeps an empty value, where a struct drops it.
            let is_map = matches!(key.as_str(), "data" | "labels" | "annotations");
            let mut entries = wanted.as_object().into_iter().flatten();
            match wanted {
                Value::Object(_) if is_amounts => entries.all(|(name, wanted)| same_amount(&live[key][name], wanted)),
                Value::Object(_) if is_map => {
                    covers(&live[key], wanted) && entries.all(|(name, it)| it.is_null() || !live[key][name].is_null())
                }
                _ => covers(&live[key], wanted),
            }
        }),
        // Others may add to a list of named items, as a sidecar injector does.
        (Value::Array(live), Value::Array(wanted)) if wanted.first().is_some_and(|item| item["name"].is_string()) => {
            wanted.iter().all(|wanted| live.iter().any(|live| covers(live, wanted)))
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| covers(live, wanted))
        }
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        (Value::Null, wanted) => *wanted == "" || *wanted == false || *wanted == 0,
        (Value::Number(_), Value::Number(_)) => live == wanted || (wanted.is_f64() && live.as_f64() == wanted.as_f64()),
        _ => live == wanted,
    }
}

fn same_amount(live: &Value, wanted: &Value) -> bool {
    let close = |(live, wanted): (f64, f64)| (live - wanted).abs() <= wanted.abs() * 1e-12;
    covers(live, wanted) || amount(live).zip(amount(wanted)).is_some_and(close)
}

/// A Kubernetes quantity, such as `500m` or `1Gi`.
fn amount(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else { return value.as_f64() };
    let (text, base) = text.strip_suffix('i').map_or((text, 1000_f64), |text| (text, 1024.0));
    let units = [('m', -1), ('k', 1), ('K', 1), ('M', 2), ('G', 3), ('T', 4), ('P', 5)];
    let unit = units.into_iter().find_map(|(unit, power)| Some((text.strip_suffix(unit)?, power)));
    let (digits, power) = unit.unwrap_or((text, 0));
    Some(digits.parse::<f64>().ok()? * base.powi(power))
}

/// Whether a JSON merge patch would change `present`.
pub fn changes(present: &Value, patch: &Value) -> bool {
    match patch {
        Value::Object(patch) => patch.iter().any(|(key, patch)| changes(&present[key], patch)),
        Value::Array(items) if items.is_empty() && present.is_null() => false,
        _ => present != patch,
    }
}
