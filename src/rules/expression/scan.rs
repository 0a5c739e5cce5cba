//! Splits a string into literal text and the expressions inside `${ }`.
//!
//! It knows as much of CEL's syntax as it takes to find the closing brace: nested braces, strings and comments.

pub(super) enum Piece<'a> {
    Literal(&'a str),
    Expression(&'a str),
}

/// Yields nothing after an error.
pub(super) fn pieces(mut text: &str) -> impl Iterator<Item = Result<Piece<'_>, &'static str>> {
    const UNCLOSED: &str = "an expression has no closing }; check its braces and quotes, or write $${ for a literal ${";
    let pairs = std::iter::from_fn(move || {
        let rest = Some(std::mem::take(&mut text)).filter(|rest| !rest.is_empty())?;
        let Some((before, after)) = rest.split_once("${") else { return Some((rest, Ok(Piece::Literal("")))) };
        if before.ends_with('$') {
            text = after;
            return Some((before, Ok(Piece::Literal("{"))));
        }
        let Some(end) = closing_brace(after.as_bytes()) else { return Some((before, Err(UNCLOSED))) };
        text = &after[end + 1..];
        Some((before, Ok(Piece::Expression(&after[..end]))))
    });
    let pieces = pairs.flat_map(|(before, piece)| [Ok(Piece::Literal(before)), piece]);
    pieces.filter(|piece| !matches!(piece, Ok(Piece::Literal(""))))
}

fn closing_brace(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    let mut depth = 0;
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
