//! The functions that an expression may call: CEL's standard ones, and its string, list, math and base64 extensions.
//!
//! A function is offered only by being named here, so a new release of the interpreter cannot bring in one whose cost
//! nobody has looked at. `lists.range` is left out: it makes a million items from nothing.

use std::sync::{Arc, LazyLock};

use cel::{Env, extensions};

pub(super) static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    for extension in [extensions::strings, extensions::lists, extensions::math, extensions::encoders] {
        env.add_extension(extension).expect("the bundled extensions do not overlap");
    }
    Arc::new(env)
});

/// Names with `@` are what the macros `math.least`, `math.greatest` and `sortBy` expand to.
const FUNCTIONS: &str = "bool bytes double duration dyn int matches size string timestamp type uint \
    base64.decode base64.encode optional.none optional.of optional.ofNonZeroValue strings.quote \
    math.@max math.@min math.abs math.ceil math.floor math.round math.sign math.trunc \
    math.isFinite math.isInf math.isNaN \
    math.bitAnd math.bitNot math.bitOr math.bitShiftLeft math.bitShiftRight math.bitXor";

const METHODS: &str = "charAt contains endsWith format indexOf join lastIndexOf lowerAscii matches replace reverse \
    size split startsWith substring trim upperAscii \
    @sortByAssociatedKeys distinct flatten slice sort \
    hasValue or orValue value \
    getDate getDayOfMonth getDayOfWeek getDayOfYear getFullYear getHours getMilliseconds getMinutes getMonth getSeconds";

pub(super) fn is_function(name: &str) -> bool {
    FUNCTIONS.split(' ').any(|known| known == name)
}

pub(super) fn is_method(name: &str) -> bool {
    METHODS.split(' ').any(|known| known == name)
}

/// Whether `name.f()` calls a function and not a method of a variable.
pub(super) fn is_namespace(name: &str) -> bool {
    matches!(name, "base64" | "lists" | "math" | "optional" | "strings")
}

/// Whether `name` is a type, as in `type(x) == string`.
pub(super) fn is_type(name: &str) -> bool {
    ENV.types().find_type(name).is_some()
}
