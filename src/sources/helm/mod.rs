//! Renders a chart for one member, with the official Helm.
//!
//! Helm sees the member through a read-only `stand_in` API server, so `lookup` and `.Capabilities` are true and Helm
//! holds no credential. `sharing` decides when one member's render may go to another.

mod capabilities;
mod compiled;
pub mod output;
mod run;
mod sharing;
mod stand_in;

pub use capabilities::MemberApis;
pub use compiled::{CompiledChart, Options, StoredChart};
pub use output::{Render, Rendered};
pub use run::{Offline, RenderError};
pub use sharing::Request;
