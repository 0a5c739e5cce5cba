//! Finds the line of a field, or of a line within a string, so that an error can point into the file.
//!
//! For a field that is not in the text, the answer is the line of its nearest ancestor.

use std::{collections::HashMap, rc::Rc};

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StrInput};

use super::{limits::Budget, parser::parser, repair::repair, sections::sections};

const DEPTH_LIMIT: usize = 130;

/// Where the parts of one object were written.
pub struct Outline {
    /// The object's section, which `RawScalar::offset` points into.
    text: String,
    object: Rc<Node>,
}

#[derive(Default)]
struct Node {
    line: usize,
    /// Each child's key or index, the line of its key, and its node.
    children: Vec<(String, usize, Rc<Node>)>,
    scalar: Option<RawScalar>,
}

struct RawScalar {
    value: String,
    style: ScalarStyle,
    offset: usize,
}

impl Outline {
    /// The outline of the object that starts on `line` of decoded text. `name` picks one of several on that line.
    pub fn of(text: &str, line: usize, name: Option<&str>) -> Option<Self> {
        let section = sections(text).flatten().take_while(|section| section.lines_before < line).last()?;
        let text = repair(section.text, &mut Budget::default()).unwrap_or_else(|| section.text.into());
        let mut reader = Reader { parser: parser(&text), lines_before: section.lines_before, anchors: HashMap::new() };
        let documents: Vec<_> = std::iter::from_fn(|| reader.node(0)).collect();
        drop(reader);
        let object = documents.iter().find_map(|document| find_object(document, line, name))?;
        Some(Self { text, object })
    }

    /// The line of a path such as `spec.resources[0].name` or `data[a.yaml]`.
    pub fn line_of(&self, field: &str) -> usize {
        self.find(field).0
    }

    /// The line on which `line` of the string at `field` was written. `None` if there is no such string.
    pub fn line_within(&self, field: &str, line: usize) -> Option<usize> {
        let (_, node) = self.find(field);
        let node = node?;
        let RawScalar { value, style, offset } = node.scalar.as_ref()?;
        // Folding and indentation change only white space, so the other characters pair up with the text.
        let visible = |text: &str| text.chars().filter(|c| !c.is_whitespace()).count();
        let before: usize = value.split('\n').take(line.saturating_sub(1)).map(visible).sum();
        let before = before.min(visible(value).saturating_sub(1));
        Some(node.line + lines_until(self.text.get(*offset..)?, *style, before))
    }

    /// The line of the longest prefix of the path that exists, and the node if the whole path exists.
    fn find(&self, field: &str) -> (usize, Option<&Node>) {
        let mut line = self.object.line;
        let mut node = &*self.object;
        let mut rest = field;
        while !rest.is_empty() {
            // A key may hold dots, so the longest one that fits is meant.
            let fits =
                node.entries().into_iter().filter_map(|(key, at, child)| Some((strip_step(rest, key)?, *at, child)));
            let Some((remaining, at, child)) = fits.rev().min_by_key(|(remaining, ..)| remaining.len()) else {
                return (line, None);
            };
            line = at;
            node = child;
            rest = remaining;
        }
        (line, Some(node))
    }
}

impl Node {
    /// Its children, after those that `<<` brings in.
    fn entries(&self) -> Vec<&(String, usize, Rc<Node>)> {
        let merged = self.children.iter().filter(|(key, ..)| key == "<<").flat_map(|(.., from)| &from.children);
        merged.chain(&self.children).collect()
    }

    fn child(&self, name: &str) -> Option<&Rc<Node>> {
        self.entries().into_iter().rfind(|(key, ..)| key == name).map(|(.., child)| child)
    }
}

/// What is left of a path after its first step, if that step is `key`.
fn strip_step<'a>(path: &'a str, key: &str) -> Option<&'a str> {
    let rest = match path.strip_prefix('[') {
        Some(inside) => inside.strip_prefix(key)?.strip_prefix(']')?,
        None => path.strip_prefix('.').unwrap_or(path).strip_prefix(key)?,
    };
    (rest.len() < path.len() && (rest.is_empty() || rest.starts_with(['.', '[']))).then_some(rest)
}

fn find_object(node: &Rc<Node>, line: usize, name: Option<&str>) -> Option<Rc<Node>> {
    let written = node.child("metadata").and_then(|metadata| metadata.child("name")?.scalar.as_ref());
    if node.line == line && written.is_some_and(|written| name.is_none_or(|name| written.value == name)) {
        return Some(node.clone());
    }
    let items = node.child("items").unwrap_or(node).children.iter().filter(|(key, ..)| key.parse::<usize>().is_ok());
    items.into_iter().find_map(|(.., item)| find_object(item, line, name))
}

/// How many lines of a scalar's raw text come before the visible character that follows `skipped` others.
fn lines_until(raw: &str, style: ScalarStyle, mut skipped: usize) -> usize {
    let is_quoted = matches!(style, ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted);
    let mut characters = raw.chars().skip(is_quoted.into());
    let mut lines = 0;
    while let Some(written) = characters.next() {
        let meant = match (written, style) {
            ('\\', ScalarStyle::DoubleQuoted) => match characters.next() {
                Some('\n') => '\n',
                escape => unescaped(escape.unwrap_or(' '), &mut characters),
            },
            ('\'', ScalarStyle::SingleQuoted) => characters.next().unwrap_or(written),
            _ => written,
        };
        lines += usize::from(meant == '\n');
        if !meant.is_whitespace() {
            let Some(fewer) = skipped.checked_sub(1) else { break };
            skipped = fewer;
        }
    }
    lines
}

/// A space for an escape that means white space, and otherwise some visible character.
fn unescaped(escape: char, rest: &mut impl Iterator<Item = char>) -> char {
    let digits = match escape {
        'x' => 2,
        'u' => 4,
        'U' => 8,
        _ if escape.is_whitespace() || "nrtvfN_LP".contains(escape) => return ' ',
        _ => return '?',
    };
    let code = u32::from_str_radix(&rest.take(digits).collect::<String>(), 16).ok();
    if code.and_then(char::from_u32).is_some_and(char::is_whitespace) { ' ' } else { '?' }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    lines_before: usize,
    anchors: HashMap<usize, Rc<Node>>,
}

impl Reader<'_> {
    /// Reads the next node. `None` at the end of a collection or of the text.
    fn node(&mut self, depth: usize) -> Option<Rc<Node>> {
        loop {
            let (event, span) = self.parser.next_event()?.ok().filter(|_| depth < DEPTH_LIMIT)?;
            let mut node = Node { line: self.lines_before + span.start.line(), ..Node::default() };
            let anchor = match event {
                Event::Scalar(value, style, anchor, _) => {
                    node.scalar =
                        span.start.byte_offset().map(|offset| RawScalar { value: value.into(), style, offset });
                    anchor
                }
                Event::SequenceStart(_, anchor, _) => {
                    while let Some(item) = self.node(depth + 1) {
                        node.children.push((node.children.len().to_string(), item.line, item));
                    }
                    anchor
                }
                Event::MappingStart(_, anchor, _) => {
                    while let Some(key) = self.node(depth + 1) {
                        let name = key.scalar.as_ref().map(|written| written.value.clone()).unwrap_or_default();
                        node.children.push((name, key.line, self.node(depth + 1)?));
                    }
                    anchor
                }
                Event::Alias(anchor) => return self.anchors.get(&anchor).cloned(),
                Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => return None,
                _ => continue,
            };
            let node = Rc::new(node);
            self.anchors.insert(anchor, node.clone());
            return Some(node);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_by_its_path_or_by_what_is_around_it() {
        let text = "a: 1\n---\n# note\nmetadata:\n  name: one\nspec:\n  list:\n  - x\n  - a.b: 1\n    a: 2\n";
        let outline = Outline::of(text, 4, Some("one")).unwrap();
        let fields = ["spec.list[1].a", "spec.list[1].a.b", "spec.list[1][a.b]", "spec.list[7]", "status", ""];
        assert_eq!(fields.map(|field| outline.line_of(field)), [10, 9, 9, 7, 4, 4]);
    }

    #[test]
    fn an_item_of_a_list_is_found() {
        let text = "kind: List\nitems:\n- metadata: {name: one}\n- metadata: {name: two}\n  data: {}\n";
        assert_eq!(Outline::of(text, 4, Some("two")).unwrap().line_of("data"), 5);
    }

    #[test]
    fn a_line_of_a_string_is_found_in_every_style() {
        // The string's third line is the one that starts with Z.
        for written in [
            "|\n  one\n  two\n  Z\n  four",
            "|+ # note\n\n  é two\n  Z",
            "&anchor |2-\n    one\n  two\n  Z",
            ">\n  one\n  more\n\n  two\n\n  Z",
            "\"one \\\"\\u00e9\\n\\\n  \\ two\\r\\n\\\n  Z\\n\n  four\"",
            "'it''s\n\n  two\n\n  Z'",
            "\"one\\ntwo\\nZ\"",
        ] {
            let text = format!("metadata: {{name: a}}\nkey: {written}\nlast: 1\n");
            let expected = text.lines().position(|line| line.contains('Z')).unwrap() + 1;
            assert_eq!(Outline::of(&text, 1, Some("a")).unwrap().line_within("key", 3), Some(expected), "{written}");
        }
    }
}
