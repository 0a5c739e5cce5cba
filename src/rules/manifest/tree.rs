//! Builds JSON values from YAML events, with Go's treatment of duplicate keys, merges and aliases.
//!
//! Recursion stops at the depth limit, which counts what aliases bring in, and every copy is charged to the budget
//! first.

use std::collections::HashMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput, Tag};

use super::{
    error::LineError,
    limits::{Budget, check_depth, too_deep},
    parser::parser,
    repair::repair,
    scalar::Scalar,
    sections::Section,
};
use crate::rules::footprint;

/// One YAML document.
pub(super) struct Document {
    pub value: Value,
    pub line: usize,
    /// Where each item starts, if the document is a sequence or has one under `items`.
    pub item_lines: Vec<usize>,
}

#[derive(Clone)]
enum Content {
    /// `<<`, which merges as a key and is a string as a value.
    Merge,
    Scalar(Scalar),
    Collection(Value),
}

#[derive(Clone)]
struct Node {
    content: Content,
    line: usize,
    item_lines: Vec<usize>,
    /// How many levels of collections it holds.
    height: usize,
    /// About how many bytes a copy of it takes.
    size: usize,
}

impl Node {
    fn new(content: Content, line: usize) -> Self {
        let (height, size) = match &content {
            Content::Collection(Value::Array(_)) => (1, footprint::LIST),
            Content::Collection(_) => (1, footprint::MAP),
            _ => (0, footprint::NODE),
        };
        Self { content, line, item_lines: Vec::new(), height, size }
    }

    fn add_child(&mut self, child: &Node) {
        self.height = self.height.max(child.height + 1);
        self.size += child.size;
    }

    fn into_value(self) -> Result<Value, LineError> {
        match self.content {
            Content::Merge => Ok("<<".into()),
            Content::Scalar(scalar) => scalar.into_value().map_err(|rule| LineError::new(self.line, rule)),
            Content::Collection(value) => Ok(value),
        }
    }
}

/// Reads the documents of one section. There are several only after a `...` line.
pub(super) fn documents(section: Section<'_>, budget: &mut Budget) -> Result<Vec<Document>, LineError> {
    budget.spend_section(section.lines_before + 1)?;
    match Reader::read(section, budget) {
        Err(error) if !budget.is_exceeded() => {
            let text = repair(section.text, budget).ok_or(error)?;
            Reader::read(Section { text: &text, ..section }, budget)
        }
        outcome => outcome,
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    section: Section<'a>,
    /// The section's last line. The parser reports an empty value at the very end on the line after it.
    last_line: usize,
    anchors: HashMap<usize, Node>,
}

impl<'a> Reader<'a> {
    fn read(section: Section<'a>, budget: &mut Budget) -> Result<Vec<Document>, LineError> {
        let last_line = section.lines_before + section.text.lines().count();
        let mut reader = Self { parser: parser(section.text), section, last_line, anchors: HashMap::new() };
        let mut documents = Vec::new();
        while let Some(document) = reader.document(budget)? {
            if !budget.only_counts() {
                documents.push(document);
            }
        }
        Ok(documents)
    }

    fn document(&mut self, budget: &mut Budget) -> Result<Option<Document>, LineError> {
        loop {
            match self.event()? {
                (Event::StreamEnd, _) => return Ok(None),
                (Event::DocumentStart(..), _) => break,
                _ => {}
            }
        }
        let Some(mut root) = self.node(0, budget)? else { return Ok(None) };
        let line = root.line;
        let item_lines = std::mem::take(&mut root.item_lines);
        Ok(Some(Document { value: root.into_value()?, line, item_lines }))
    }

    fn event(&mut self) -> Result<(Event<'a>, usize), LineError> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, self.last_line.min(self.section.lines_before + span.start.line()))),
            Some(Err(error)) => Err(syntax_error(&error, self.section)),
            None => Ok((Event::StreamEnd, self.section.lines_before)),
        }
    }

    /// Reads the next node, which is inside `depth` collections. `None` at the end of the innermost collection.
    fn node(&mut self, depth: usize, budget: &mut Budget) -> Result<Option<Node>, LineError> {
        let (event, line) = self.event()?;
        let (node, anchor, own_size) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                (scalar(&text, style, tag.as_deref(), line)?, anchor, footprint::NODE + text.len())
            }
            Event::SequenceStart(_, anchor, _) => (self.sequence(depth + 1, line, budget)?, anchor, footprint::LIST),
            Event::MappingStart(_, anchor, _) => (self.mapping(depth + 1, line, budget)?, anchor, footprint::MAP),
            Event::Alias(anchor) => (self.alias(anchor, depth, line, budget)?, 0, 0),
            _ => return Ok(None),
        };
        budget.spend_node(own_size, line)?;
        if anchor != 0 {
            budget.spend_copy(node.size, line)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn alias(&self, anchor: usize, depth: usize, line: usize, budget: &mut Budget) -> Result<Node, LineError> {
        let unfinished = || LineError::new(line, "an alias is inside the value that it names; move it out");
        let node = self.anchors.get(&anchor).ok_or_else(unfinished)?;
        check_depth(depth + node.height, line)?;
        budget.spend_copy(node.size, line)?;
        Ok(match node.content {
            Content::Merge => Node::new(Content::Scalar(Scalar::Text("<<".into())), line),
            _ => Node { line, ..node.clone() },
        })
    }

    fn sequence(&mut self, depth: usize, line: usize, budget: &mut Budget) -> Result<Node, LineError> {
        check_depth(depth, line)?;
        let mut node = Node::new(Content::Collection(Vec::<Value>::new().into()), line);
        let mut items = Vec::new();
        while let Some(item) = self.node(depth, budget)? {
            node.add_child(&item);
            if budget.only_counts() {
                continue;
            }
            if depth <= 2 {
                node.item_lines.push(item.line);
            }
            items.push(item.into_value()?);
        }
        Ok(Node { content: Content::Collection(items.into()), ..node })
    }

    /// Entries take effect in order, so the last of two equal keys wins, and `<<` overrides the keys before it.
    fn mapping(&mut self, depth: usize, line: usize, budget: &mut Budget) -> Result<Node, LineError> {
        check_depth(depth, line)?;
        let mut node = Node::new(Content::Collection(Map::new().into()), line);
        let mut entries = Map::new();
        while let Some(key) = self.node(depth, budget)? {
            let Some(mut value) = self.node(depth, budget)? else { break };
            node.add_child(&key);
            node.add_child(&value);
            match key.content {
                _ if budget.only_counts() => {}
                Content::Merge => merge(&mut entries, value)?,
                Content::Scalar(scalar) => {
                    let name = scalar.into_key().map_err(|rule| LineError::new(key.line, rule))?;
                    if name == "items" {
                        node.item_lines = std::mem::take(&mut value.item_lines);
                    }
                    entries.insert(name, value.into_value()?);
                }
                Content::Collection(_) => {
                    let rule = "a key must be a string, number or boolean; put text such as {{ x }} in quotes";
                    return Err(LineError::new(key.line, rule));
                }
            }
        }
        Ok(Node { content: Content::Collection(entries.into()), ..node })
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>, line: usize) -> Result<Node, LineError> {
    let tag = tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default());
    let content = match (tag.as_deref(), style) {
        (None, ScalarStyle::Plain) | (Some("merge"), _) if text == "<<" => Content::Merge,
        (None, ScalarStyle::Plain) => Content::Scalar(Scalar::plain(text)),
        (None, _) => Content::Scalar(Scalar::Text(text.into())),
        (Some(tag), _) => Content::Scalar(Scalar::tagged(tag, text).map_err(|rule| LineError::new(line, rule))?),
    };
    Ok(Node { size: footprint::NODE + text.len(), ..Node::new(content, line) })
}

fn merge(entries: &mut Map<String, Value>, from: Node) -> Result<(), LineError> {
    let line = from.line;
    let mappings = match from.into_value()? {
        Value::Array(mappings) => mappings,
        mapping => vec![mapping],
    };
    // Within a list, the earlier mapping wins.
    for mapping in mappings.into_iter().rev() {
        let Value::Object(mapping) = mapping else {
            return Err(LineError::new(
                line,
                "`<<` merges a mapping or a list of mappings; put it in quotes to use it as a key",
            ));
        };
        entries.extend(mapping);
    }
    Ok(())
}

fn syntax_error(error: &ScanError, section: Section<'_>) -> LineError {
    // An unexpected end is marked on the line after the last.
    let line = section.lines_before + error.marker().line().min(section.text.lines().count()).max(1);
    let problem = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return too_deep(line),
        ErrorKind::DirectiveDisallowed => "directives such as %YAML are not supported; remove the line".into(),
        ErrorKind::ExpectedDocumentStart => "text follows a complete document; put a `---` line between them".into(),
        // These can carry text of the payload. The other kinds are fixed sentences.
        ErrorKind::UnexpectedCharacter { .. } | ErrorKind::Custom(_) | ErrorKind::InputDecoding { .. } => {
            "a character is not allowed here; put the value in quotes".into()
        }
        kind => kind.to_string(),
    };
    let (line, problem) = paste_mistake(section, line).unwrap_or((line, problem));
    LineError::new(line, format!("not valid YAML or JSON: {problem}"))
}

/// Finds a mistake that comes from pasting out of a web page or another tool. The parser reports such a mistake a line
/// or two late.
fn paste_mistake(section: Section<'_>, error_line: usize) -> Option<(usize, String)> {
    let mut near =
        section.text.lines().zip(section.lines_before + 1..=error_line).filter(|(_, at)| at + 2 >= error_line);
    near.find_map(|(text, at)| {
        let cause = match text {
            _ if text.contains(":\u{a0}") || text.trim_start_matches(' ').starts_with('\u{a0}') => {
                "the line holds a non-breaking space; replace it with a plain one"
            }
            _ if text.starts_with("```") => "the line is a Markdown fence; remove it",
            _ if text.starts_with("//") => "`//` starts no comment; use `#`",
            _ => return None,
        };
        Some((at, cause.into()))
    })
}
