//! Splits a string into literal text and the expressions inside `${ }`.
//!
//! It knows as much of CEL's syntax as it takes to find the closing brace: nested braces, strings and comments.

pub(super) enum Piece<'a> {
    Literal(&'a str),
    Expression(&'a str),
}

pub(super) fn pieces(mut text: &str) -> Result<Vec<Piece<'_>>, &'static str> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if before.ends_with('$') {
            pieces.extend([Piece::Literal(before), Piece::Literal("{")]);
            text = after;
        } else {
            let end = closing_brace(after.as_bytes())
                .ok_or("an expression has no closing }; check its braces and quotes, or write $${ for a literal ${")?;
            pieces.extend([Piece::Literal(before), Piece::Expression(&after[..end])]);
            text = &after[end + 1..];
        }
    }
    pieces.push(Piece::Literal(text));
    pieces.retain(|piece| !matches!(piece, Piece::Literal("")));
    Ok(pieces)
}

fn closing_brace(bytes: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0);
    loop {
        match bytes.get(at)? {
            b'}' if depth == 0 => return Some(at),
            b'}' => depth -= 1,
            b'{' => depth += 1,
            b'"' | b'\'' | b'`' => at = closing_quote(bytes, at)?,
            b'/' if bytes[at..].starts_with(b"//") => at += bytes[at..].iter().position(|&byte| byte == b'\n')?,
            _ => {}
        }
        at += 1;
    }
}

/// The last byte of the string that opens at `start`.
fn closing_quote(bytes: &[u8], start: usize) -> Option<usize> {
    let triple = [bytes[start]; 3];
    let quote = if bytes[start..].starts_with(&triple) { &triple[..] } else { &triple[..1] };
    let raw = matches!(bytes[..start], [.., b'r' | b'R'] | [.., b'r' | b'R', b'b' | b'B']);
    let mut at = start + quote.len();
    while !bytes.get(at..)?.starts_with(quote) {
        at += if !raw && *bytes.get(at)? == b'\\' { 2 } else { 1 };
    }
    Some(at + quote.len() - 1)
}
