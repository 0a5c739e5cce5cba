//! Turns the enums of condition and Event reasons into text.

/// Implements `Display` for enums of reasons. A reason is printed as it is serialized: by its variant's name.
macro_rules! display_reasons {
    ($($reasons:ty),+) => {$(
        impl std::fmt::Display for $reasons {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )+};
}

pub(super) use display_reasons;
