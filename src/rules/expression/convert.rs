//! Converts between JSON and CEL values. An error names a type and never shows a value.

use std::collections::HashMap;

use cel::common::types::{
    CelBool, CelDouble, CelDuration, CelInt, CelList, CelMap, CelMapKey, CelNull, CelOptional, CelString, CelTimestamp,
    CelUInt,
};
use cel::common::value::{CowVal, Val};
use serde_json::{Map, Value};

use super::library::ENV;

/// Converts without copying strings. Integers become `int` as in Kubernetes, where serde would make most of them
/// `uint`.
pub(super) fn to_cel<'v>(value: &'v Value) -> Box<dyn Val + 'v> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(int), _) => Box::new(CelInt::from(int)),
            (None, Some(large)) => Box::new(CelUInt::from(large)),
            (None, None) => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Value::String(text) => Box::new(CelString::from(text.as_str())),
        Value::Array(items) => Box::new(CelList::from(items.iter().map(to_cel).collect::<Vec<_>>())),
        Value::Object(map) => {
            let entries = map.iter().map(|(key, item)| (CelMapKey::from(key.as_str()), to_cel(item)));
            Box::new(CelMap::from(entries.collect::<HashMap<_, _>>()))
        }
    }
}

/// Returns `None` for an empty optional. Inside a list or a map, an empty optional is left out.
pub(super) fn to_json(value: &dyn Val) -> Result<Option<Value>, String> {
    if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.option().map_or(Ok(None), to_json)
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().filter_map(|item| to_json(item.as_ref()).transpose()).collect::<Result<_, _>>().map(Some)
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        // The entries are sorted, so that the same one fails every time.
        let mut entries: Vec<_> = map.inner().iter().collect();
        entries.sort_unstable_by_key(|(key, _)| *key);
        let mut object = Map::new();
        for (key, item) in entries {
            let CelMapKey::String(key) = key else {
                return Err("the result has a map key that is not a string; convert it with string()".into());
            };
            object.extend(to_json(item.as_ref())?.map(|item| (key.inner().to_owned(), item)));
        }
        Ok(Some(object.into()))
    } else {
        scalar(value).map(Some)
    }
}

fn scalar(value: &dyn Val) -> Result<Value, String> {
    let converted = if let Some(text) = value.downcast_ref::<CelString>() {
        Some(text.inner().into())
    } else if let Some(flag) = value.downcast_ref::<CelBool>() {
        Some((*flag.inner()).into())
    } else if let Some(int) = value.downcast_ref::<CelInt>() {
        Some((*int.inner()).into())
    } else if let Some(uint) = value.downcast_ref::<CelUInt>() {
        Some((*uint.inner()).into())
    } else if let Some(double) = value.downcast_ref::<CelDouble>() {
        return number(*double.inner());
    } else if value.downcast_ref::<CelTimestamp>().is_some() || value.downcast_ref::<CelDuration>().is_some() {
        let args = vec![CowVal::Borrowed(value)];
        ENV.find_overload("string", &args).and_then(|string| scalar(string(args).ok()?.as_ref()).ok())
    } else {
        value.downcast_ref::<CelNull>().map(|_| Value::Null)
    };
    let kind = value.get_type().name();
    converted.ok_or_else(|| format!("JSON cannot hold a result of type {kind}; use string() or base64.encode()"))
}

/// Writes a whole number as an integer. The API server stores `3.0` as `3`, which would look like drift on every
/// reconcile.
fn number(double: f64) -> Result<Value, String> {
    if !double.is_finite() {
        Err("JSON cannot hold infinity or NaN; check for a division by zero".into())
    } else if double.fract() == 0.0 && double.abs() < i64::MAX as f64 {
        Ok((double as i64).into())
    } else {
        Ok(double.into())
    }
}

/// Converts a result to text, for use inside a string.
pub(super) fn to_text(value: Value) -> Result<String, String> {
    let problem = match value {
        Value::String(text) => return Ok(text),
        Value::Bool(_) | Value::Number(_) => return Ok(value.to_string()),
        Value::Null => "null or absent; give it a default, with orValue() or a condition",
        Value::Array(_) => "a list; pick an item, or use join()",
        Value::Object(_) => "a map; pick a field",
    };
    Err(format!("text is needed here, and the result is {problem}"))
}
