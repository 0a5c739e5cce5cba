//! Parses the objects in an AdmissionReview, keeping only the fields that handlers read. Each parsed value counts
//! against the request's memory [`Reservation`], so a huge object is refused before it is built.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, value::RawValue};

use super::{error::RequestError, memory::Reservation};
use crate::rules::footprint::{LIST, MAP, NODE, REPARSED_KEY};

/// The limit on the parsed size of the object and the old object together.
const LIMIT_MIB: usize = 48;

/// Which fields of an object a webhook's handler reads. None reads `status` or `managedFields`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reads {
    /// The type and metadata, so that an object of any kind is accepted whatever else it holds.
    Metadata,
    /// Also the spec, or the data of a ConfigMap or Secret.
    Content,
}

/// Parses the objects of one request within one limit.
pub struct Reader<'a> {
    reservation: &'a mut Reservation,
    /// The bytes that are left of [`LIMIT_MIB`].
    remaining: usize,
    /// Why parsing was stopped, which serde's own error type cannot carry.
    error: Option<RequestError>,
}

impl<'a> Reader<'a> {
    pub fn new(reservation: &'a mut Reservation) -> Self {
        Self { reservation, remaining: LIMIT_MIB << 20, error: None }
    }

    pub fn object(&mut self, raw: Option<&RawValue>, reads: Reads) -> Result<Value, RequestError> {
        let Some(raw) = raw else { return Ok(Value::Null) };
        let mut input = serde_json::Deserializer::from_str(raw.get());
        let parsed = ValueSeed { reader: self, position: Position::Top(reads) }.deserialize(&mut input);
        parsed.map_err(|error| match self.error.take() {
            Some(over_limit) => over_limit,
            None if error.to_string().starts_with("recursion limit") => RequestError::TooDeep,
            None => RequestError::MalformedObject,
        })
    }

    /// Counts `bytes` against the limit and the reservation. On failure, the real error is left in `self.error`.
    fn charge<E: Error>(&mut self, bytes: usize) -> Result<(), E> {
        let charged =
            self.remaining.checked_sub(bytes).ok_or(RequestError::TooLargeParsed(LIMIT_MIB)).and_then(|remaining| {
                self.remaining = remaining;
                Ok(self.reservation.grow(bytes)?)
            });
        charged.map_err(|error| {
            self.error = Some(error);
            E::custom("refused")
        })
    }
}

/// Where in the object a value is.
#[derive(Clone, Copy)]
enum Position {
    Top(Reads),
    Metadata,
    Elsewhere,
}

impl Position {
    /// The position of this map's field `name`. `None` for a field that is skipped.
    fn of_field(self, name: &str) -> Option<Self> {
        match (self, name) {
            (Self::Top(_), "metadata") => Some(Self::Metadata),
            (Self::Top(_), "apiVersion" | "kind") => Some(Self::Elsewhere),
            (Self::Top(Reads::Content), "spec" | "type" | "data" | "stringData" | "binaryData") => {
                Some(Self::Elsewhere)
            }
            (Self::Top(_), _) | (Self::Metadata, "managedFields") => None,
            _ => Some(Self::Elsewhere),
        }
    }
}

/// Builds one JSON value, without the fields that are skipped.
struct ValueSeed<'r, 'a> {
    reader: &'r mut Reader<'a>,
    position: Position,
}

impl<'de> DeserializeSeed<'de> for ValueSeed<'_, '_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ValueSeed<'_, '_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        self.reader.charge(NODE).map(|()| Value::Null)
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<Value, E> {
        self.reader.charge(NODE).map(|()| flag.into())
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Value, E> {
        self.reader.charge(NODE).map(|()| number.into())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Value, E> {
        self.reader.charge(NODE).map(|()| number.into())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Value, E> {
        self.reader.charge(NODE).map(|()| number.into())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        self.reader.charge(NODE + text.len()).map(|()| text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        self.reader.charge(LIST)?;
        let mut items = Vec::new();
        while let Some(item) =
            input.next_element_seed(ValueSeed { reader: self.reader, position: Position::Elsewhere })?
        {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        self.reader.charge(MAP)?;
        let mut entries = Map::new();
        while let Some(name) = input.next_key::<String>()? {
            match self.position.of_field(&name) {
                None => drop(input.next_value::<IgnoredAny>()?),
                // `serde_json` would later parse the string under this key as JSON, outside the memory limit.
                Some(_) if name == REPARSED_KEY => return Err(A::Error::custom("reserved")),
                Some(position) => {
                    self.reader.charge(NODE + name.len())?;
                    entries.insert(name, input.next_value_seed(ValueSeed { reader: self.reader, position })?);
                }
            }
        }
        Ok(entries.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str, reads: Reads) -> Result<Value, RequestError> {
        Reader::new(&mut Reservation::new()?).object(Some(serde_json::from_str(text).unwrap()), reads)
    }

    #[test]
    fn what_no_handler_reads_is_skipped_at_any_depth() {
        let deep = format!("{}{}", "[".repeat(1000), "]".repeat(1000));
        let text =
            format!(r#"{{"metadata": {{"name": "a", "managedFields": {deep}}}, "status": {deep}, "spec": [1]}}"#);
        assert_eq!(read(&text, Reads::Content).unwrap(), json!({"metadata": {"name": "a"}, "spec": [1]}));
        let text = text.replace("[1]", &deep);
        assert_eq!(read(&text, Reads::Metadata).unwrap(), json!({"metadata": {"name": "a"}}));
        assert!(matches!(read(&text, Reads::Content), Err(RequestError::TooDeep)));
    }

    #[test]
    fn json_cannot_hide_in_a_string() {
        let error =
            read(r#"{"spec": {"a": 1, "\u0024serde_json::private::RawValue": "[1]"}}"#, Reads::Content).unwrap_err();
        assert!(error.to_string().contains("reserved key"), "{error}");
    }
}
