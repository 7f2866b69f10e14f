//! YAML, flattened as Spring Boot does it, with repeated blocks merged and `@tokens@` allowed.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError};

use super::{MAX_NESTING, Output, Parsed, Scalar};
use crate::entry::Style;
use crate::key;

/// YAML lets no value start with `@`, but Maven's `@name@` tokens do. The parser sees this
/// private-use character in its place.
const AT_SIGN: &str = "\u{10FFFD}";

struct Node {
    content: Content,
    span: Range<usize>,
}

/// Children are positions in the list of nodes, so an alias costs nothing until it is flattened.
enum Content {
    Scalar(String, Style),
    List(Vec<usize>),
    /// Keys and values in turn.
    Map(Vec<usize>),
}

pub(super) fn parse(text: &str, output: &mut Output) -> Parsed<()> {
    let (nodes, roots) = read_nodes(text, output)?;
    for root in roots {
        let Node { content, span } = &nodes[root];
        if !matches!(content, Content::Map(_)) && !is_null(content) {
            let help = "write `key: value`, with a blank after the colon; `key=value` belongs in \
                        a .properties file";
            return Err(output.malformed("this YAML document holds no keys", span.start, help));
        }
        if !is_null(content) {
            Flattener { nodes: &nodes, output }.flatten("", span, root, 0)?;
        }
        output.end_document()?;
    }
    Ok(())
}

/// All nodes, and the positions of the documents among them.
fn read_nodes(text: &str, output: &Output) -> Parsed<(Vec<Node>, Vec<usize>)> {
    let growth = AT_SIGN.len() - 1;
    let at_signs = text.match_indices('@').enumerate();
    let replaced_offsets: Vec<usize> =
        at_signs.map(|(earlier, (at, _))| at + earlier * growth).collect();
    let offset = |marker: &Marker| {
        let at = marker.byte_offset().unwrap_or(0);
        let original =
            at.saturating_sub(growth * replaced_offsets.partition_point(|&other| other < at));
        riband_core::text::truncate(text, original).len()
    };
    let parser_input = with_plain_separators(text).replace('@', AT_SIGN);
    let options = granit_parser::options! { emit_comments: false };

    let (mut nodes, mut roots) = (Vec::<Node>::new(), Vec::new());
    let mut open: Vec<(usize, usize)> = Vec::new();
    let mut anchors = HashMap::new();
    for event in Parser::new_from_str_with_options(&parser_input, options) {
        let (event, span) =
            event.map_err(|error| scan_error(&error, offset(error.marker()), output))?;
        let span = offset(&span.start)..offset(&span.end);
        let opens = matches!(event, Event::SequenceStart { .. } | Event::MappingStart { .. });
        let mut add = |content, anchor| {
            nodes.push(Node { content, span: span.clone() });
            (nodes.len() - 1, anchor)
        };
        let (node, anchor) = match event {
            // To YAML, the `!dev` of a profile condition is a tag on no value at all.
            Event::Scalar { value, tag: Some(tag), anchor_id, .. }
                if tag.original_handle() == "!" && matches!(&*value, "" | "~") =>
            {
                add(Content::Scalar(tag.original(), Style::Plain), anchor_id)
            }
            Event::Scalar { value, style, anchor_id, .. } => {
                let style = if matches!(style, ScalarStyle::Plain { .. }) {
                    Style::Plain
                } else {
                    Style::Quoted
                };
                add(Content::Scalar(value.replace(AT_SIGN, "@"), style), anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } => add(Content::List(Vec::new()), anchor_id),
            Event::MappingStart { anchor_id, .. } => add(Content::Map(Vec::new()), anchor_id),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => match open.pop() {
                Some(closed) => closed,
                None => continue,
            },
            Event::Alias { anchor_id, .. } => match anchors.get(&anchor_id) {
                Some(&node) => (node, anchor_id),
                None => {
                    let message = "this alias is inside the value it refers to";
                    return Err(output.malformed(message, span.start, "remove the alias"));
                }
            },
            _ => continue,
        };
        if opens {
            if open.len() == MAX_NESTING {
                return Err(output.too_deep(span.start));
            }
            open.push((node, anchor));
            continue;
        }
        anchors.insert(anchor, node);
        match open.last().map(|&(parent, _)| &mut nodes[parent].content) {
            Some(Content::List(children) | Content::Map(children)) => children.push(node),
            _ => roots.push(node),
        }
    }
    Ok((nodes, roots))
}

/// Turns the no-break space that a web page leaves after a key's colon into as many bytes of
/// plain blanks, so that offsets stay true.
fn with_plain_separators(text: &str) -> String {
    let is_key = |c: char| c.is_ascii_alphanumeric() || " -_.".contains(c);
    let mut plain = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        match line.split_once(":\u{a0}") {
            Some((key, value)) if key.chars().all(is_key) => plain.extend([key, ":  ", value]),
            _ => plain.push_str(line),
        }
    }
    plain
}

fn scan_error(error: &ScanError, offset: usize, output: &Output) -> Box<crate::Diagnostic> {
    if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
        return output.too_deep(offset);
    }
    let cause = error.info();
    let help = if cause.contains("tab") {
        "indent with spaces"
    } else {
        "check the indentation and quotes of this line and the one before, and that each key's \
         colon is followed by a blank"
    };
    output.malformed(&format!("this is not valid YAML: {cause}"), offset, help)
}

fn is_null(content: &Content) -> bool {
    let nulls = ["", "~", "null", "Null", "NULL"];
    matches!(content, Content::Scalar(text, Style::Plain) if nulls.contains(&text.as_str()))
}

struct Flattener<'a> {
    nodes: &'a [Node],
    output: &'a mut Output,
}

/// A map's key, where it was written, and its value.
type Member<'a> = (&'a str, &'a Range<usize>, usize);

impl<'a> Flattener<'a> {
    fn flatten(
        &mut self,
        key: &str,
        key_span: &Range<usize>,
        node: usize,
        depth: usize,
    ) -> Parsed<()> {
        let Node { content, span } = &self.nodes[node];
        self.enter(key.len(), node, depth)?;
        let (text, style) = match content {
            Content::Map(_) => {
                for (name, name_span, value) in self.members(node, depth)? {
                    self.flatten(&key::join(key, name), name_span, value, depth + 1)?;
                }
                return Ok(());
            }
            Content::List(items) if items.is_empty() => ("", Style::Quoted),
            Content::List(items) => {
                return items.iter().enumerate().try_for_each(|(index, &item)| {
                    self.flatten(
                        &format!("{key}[{index}]"),
                        &self.nodes[item].span,
                        item,
                        depth + 1,
                    )
                });
            }
            null if is_null(null) => ("", Style::Plain),
            Content::Scalar(text, style) => (text.as_str(), *style),
        };
        let value = Scalar { text: text.to_owned(), style, span: span.clone() };
        self.output.push(key.to_owned(), key_span.clone(), value)
    }

    fn enter(&mut self, bytes: usize, node: usize, depth: usize) -> Parsed<()> {
        let offset = self.nodes[node].span.start;
        if depth > MAX_NESTING {
            return Err(self.output.too_deep(offset));
        }
        self.output.spend(bytes, offset)
    }

    /// A map's own members, then those of `<<` that it does not override. For a list of maps, the
    /// earlier map wins.
    fn members(&mut self, node: usize, depth: usize) -> Parsed<Vec<Member<'a>>> {
        let nodes = self.nodes;
        let (mut members, mut merged) = (Vec::new(), Vec::new());
        match &nodes[node].content {
            Content::Scalar(..) => {}
            Content::List(maps) => merged.extend(maps),
            Content::Map(children) => {
                for &[name, value] in children.as_chunks().0 {
                    let Node { content, span } = &nodes[name];
                    self.enter(span.len(), name, depth)?;
                    match content {
                        Content::Scalar(text, Style::Plain) if text == "<<" => merged.push(value),
                        Content::Scalar(text, _) => members.push((text.trim_end(), span, value)),
                        // A template's `{{ name }}` is a map used as a key.
                        _ => members.push(("?", span, value)),
                    }
                }
            }
        }
        let mut taken = HashSet::new();
        let mut counted = 0;
        for map in merged {
            taken.extend(members[counted..].iter().map(|&(name, ..)| name));
            counted = members.len();
            self.enter(0, map, depth + 1)?;
            let inherited = self.members(map, depth + 1)?;
            members.extend(inherited.into_iter().filter(|(name, ..)| !taken.contains(name)));
        }
        Ok(members)
    }
}
