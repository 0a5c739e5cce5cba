//! Builds well-formed input from random bytes, because random edits to text are seldom well-formed.

use serde_json::{Value, json};

/// `@` stands for another expression.
const FORMS: &str = "p.name p.size p.large p.half p.none p.secret p.list p.words p.map 0 1 -1 2 64 1u 1.5 1e308 -0.0 \
    9223372036854775807 -9223372036854775808 '' 'é' 'a-b' '1' '%s' '%.3f%x' '+25:00' '(a|é)*' '9999-12-31T23:59:59Z' \
    '2562047h' b'\\xff' true null [] {} x timestamp(0) timestamp(-62135596800) duration('-1.5s') optional.none() \
    (@+@) (@-@) (@*@) (@/@) (@%@) (-@) (!@) (@<@) (@==@) (@||@) (@?@:@) (@\tin\t@) [@,@] [?@] {@:@} {?@:@} @[@] @[?@] \
    @.a @.?a has(@.a) bool(@) bytes(@) double(@) duration(@) dyn(@) int(@) size(@) string(@) timestamp(@) type(@) uint(@) \
    base64.decode(@) base64.encode(@) optional.of(@) optional.ofNonZeroValue(@) strings.quote(@) math.greatest(@,@) \
    math.least(@) math.abs(@) math.ceil(@) math.round(@) math.sign(@) math.trunc(@) math.bitNot(@) math.bitXor(@,@) \
    math.bitShiftLeft(@,@) math.bitShiftRight(@,@) @.charAt(@) @.contains(@) @.format([@,@]) @.indexOf(@) \
    @.indexOf(@,@) @.lastIndexOf(@,@) @.join(@) @.matches(@) @.replace(@,@) @.replace(@,@,@) @.reverse() @.split(@) \
    @.split(@,@) @.substring(@) @.substring(@,@) @.trim() @.upperAscii() @.distinct() @.flatten(@) @.slice(@,@) \
    @.sort() @.sortBy(x,@) @.or(@) @.orValue(@) @.value() @.optMap(x,@) @.getDayOfYear(@) @.getHours(@) \
    @.getMilliseconds() @.map(x,@) @.filter(x,@) @.all(x,@) @.exists_one(x,@)";
const MAX_DEPTH: usize = 5;

/// An expression, without `${ }`.
pub fn expression(choices: &mut impl Iterator<Item = u8>, depth: usize) -> String {
    let forms: Vec<_> = FORMS.split(' ').filter(|form| depth < MAX_DEPTH || !form.contains('@')).collect();
    let form = forms[usize::from(choices.next().unwrap_or_default()) % forms.len()];
    form.chars().map(|c| if c == '@' { expression(choices, depth + 1) } else { c.into() }).collect()
}

/// Replaces one value inside `tree` for every three bytes, by an odd one or by a copy of another.
fn edit(tree: &mut Value, choices: &[u8]) {
    let odd = json!([
        null, true, 0, -1, u64::MAX, 0.5, "", " ", "*", "é", "a/b/c", "..", "~1", "${", "${1}", "0s", "999999999999y",
        "101%", "é".repeat(300), "2030-01-01T00:00:00Z", [], {}, [null], [[]], [{}], {"": ""}, {"a": null},
    ]);
    for [high, low, what] in choices.as_chunks().0.iter().take(8).map(|bytes| bytes.map(usize::from)) {
        let mut pointers = Vec::new();
        list_pointers(tree, String::new(), &mut pointers);
        let copy = || tree.pointer(&pointers[what % pointers.len()]).filter(|copy| copy.to_string().len() < 1000);
        let new = odd.get(what).or_else(copy).cloned().unwrap_or_default();
        if let Some(old) = tree.pointer_mut(&pointers[(high << 8 | low) % pointers.len()]) {
            *old = new;
        }
    }
}

fn list_pointers(value: &Value, pointer: String, pointers: &mut Vec<String>) {
    for (key, item) in value.as_object().into_iter().flatten() {
        list_pointers(item, format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), pointers);
    }
    for (at, item) in value.as_array().into_iter().flatten().enumerate() {
        list_pointers(item, format!("{pointer}/{at}"), pointers);
    }
    pointers.push(pointer);
}

/// JSON on one line, with the edits that the bytes after that line choose. Anything else stays as it is.
pub fn edited_json(input: &[u8]) -> Vec<u8> {
    let mut lines = input.splitn(2, |byte| *byte == b'\n');
    match (lines.next().map(serde_json::from_slice::<Value>), lines.next()) {
        (Some(Ok(mut tree)), Some(choices @ [_, ..])) => {
            edit(&mut tree, choices);
            tree.to_string().into()
        }
        _ => input.into(),
    }
}
