//! Builds only the parts of a reviewed object that handlers read, and pays for each value as it goes.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, value::RawValue};

use super::{memory::Share, refusal::Refusal};
use crate::rules::footprint::{LIST, MAP, NODE, REPARSED_KEY};

/// For the object and the old one together.
const LIMIT_MIB: usize = 48;

/// What a route reads of an object. It is never `status` or `managedFields`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reads {
    /// Its type and metadata, so that an object of any kind passes whatever else it holds.
    Metadata,
    /// Also its spec, or what a source holds.
    Content,
}

pub struct Reader<'a> {
    share: &'a mut Share,
    room: usize,
    refusal: Option<Refusal>,
}

impl<'a> Reader<'a> {
    pub fn new(share: &'a mut Share) -> Self {
        Self { share, room: LIMIT_MIB << 20, refusal: None }
    }

    pub fn object(&mut self, raw: Option<&RawValue>, reads: Reads) -> Result<Value, Refusal> {
        let Some(raw) = raw else { return Ok(Value::Null) };
        let mut input = serde_json::Deserializer::from_str(raw.get());
        Part { reader: self, place: Place::Top(reads) }.deserialize(&mut input).map_err(|error| {
            self.refusal.take().unwrap_or_else(|| match error.to_string().starts_with("recursion limit") {
                true => Refusal::TooDeep,
                false => Refusal::NoReview(": an object holds a malformed string or number, or a reserved key".into()),
            })
        })
    }

    fn pay<E: Error>(&mut self, bytes: usize) -> Result<(), E> {
        let paid = self.room.checked_sub(bytes).ok_or(Refusal::TooLargeParsed(LIMIT_MIB)).and_then(|room| {
            self.room = room;
            Ok(self.share.grow(bytes)?)
        });
        paid.map_err(|refusal| {
            self.refusal = Some(refusal);
            E::custom("refused")
        })
    }
}

#[derive(Clone, Copy)]
enum Place {
    Top(Reads),
    Metadata,
    Inside,
}

impl Place {
    /// `None` for a field that is skipped.
    fn of_field(self, name: &str) -> Option<Self> {
        match (self, name) {
            (Self::Top(_), "metadata") => Some(Self::Metadata),
            (Self::Top(_), "apiVersion" | "kind") => Some(Self::Inside),
            (Self::Top(Reads::Content), "spec" | "type" | "data" | "stringData" | "binaryData") => Some(Self::Inside),
            (Self::Top(_), _) | (Self::Metadata, "managedFields") => None,
            _ => Some(Self::Inside),
        }
    }
}

struct Part<'r, 'a> {
    reader: &'r mut Reader<'a>,
    place: Place,
}

impl<'de> DeserializeSeed<'de> for Part<'_, '_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Part<'_, '_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        self.reader.pay(NODE).map(|()| Value::Null)
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<Value, E> {
        self.reader.pay(NODE).map(|()| flag.into())
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Value, E> {
        self.reader.pay(NODE).map(|()| number.into())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Value, E> {
        self.reader.pay(NODE).map(|()| number.into())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Value, E> {
        self.reader.pay(NODE).map(|()| number.into())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        self.reader.pay(NODE + text.len()).map(|()| text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        self.reader.pay(LIST)?;
        let mut items = Vec::new();
        while let Some(item) = input.next_element_seed(Part { reader: self.reader, place: Place::Inside })? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        self.reader.pay(MAP)?;
        let mut entries = Map::new();
        while let Some(name) = input.next_key::<String>()? {
            match self.place.of_field(&name) {
                None => drop(input.next_value::<IgnoredAny>()?),
                Some(_) if name == REPARSED_KEY => return Err(A::Error::custom("reserved")),
                Some(place) => {
                    self.reader.pay(NODE + name.len())?;
                    entries.insert(name, input.next_value_seed(Part { reader: self.reader, place })?);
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

    fn read(text: &str, reads: Reads) -> Result<Value, Refusal> {
        Reader::new(&mut Share::new()?).object(Some(serde_json::from_str(text).unwrap()), reads)
    }

    #[test]
    fn what_no_handler_reads_is_skipped_at_any_depth() {
        let deep = format!("{}{}", "[".repeat(1000), "]".repeat(1000));
        let text =
            format!(r#"{{"metadata": {{"name": "a", "managedFields": {deep}}}, "status": {deep}, "spec": [1]}}"#);
        assert_eq!(read(&text, Reads::Content).unwrap(), json!({"metadata": {"name": "a"}, "spec": [1]}));
        let text = text.replace("[1]", &deep);
        assert_eq!(read(&text, Reads::Metadata).unwrap(), json!({"metadata": {"name": "a"}}));
        assert!(matches!(read(&text, Reads::Content), Err(Refusal::TooDeep)));
    }

    #[test]
    fn json_cannot_hide_in_a_string() {
        let refusal =
            read(r#"{"spec": {"a": 1, "\u0024serde_json::private::RawValue": "[1]"}}"#, Reads::Content).unwrap_err();
        assert!(refusal.to_string().contains("reserved key"), "{refusal}");
    }
}
