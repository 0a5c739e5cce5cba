//! Fetches, parses and renders the sources that hold manifests, for the controllers, admission and the commands.

mod artifact;
mod cache;
mod copy;
mod customization;
mod fetch;
mod fetched_source;
pub mod follow;
pub mod helm;
mod large;
mod load;
mod parsed;
mod reader;
pub mod remote;
mod render;
pub mod tools;

pub use artifact::{Artifact, Artifacts, Holds, location_of, origin_of};
pub use cache::{Loaded, NamespacedSource, PayloadError, Sources, parse};
pub use copy::objection_to_copy;
pub use customization::{Customization, Customized, Customizer, StoredCustomization};
pub use fetch::{LoadError, content_of, fetch, get};
pub use fetched_source::{CHART_KEY, read_values};
pub use large::parse_source;
pub use load::{Inputs, fetch_all, load_all, load_customization};
pub use parsed::{ParsedSource, Provenance, SIZE_LIMIT, SourcesError, too_large};
pub use reader::Reader;
pub use render::{CompiledObject, Origin, PreparedUpdate, RenderedObject, Role, Values};
