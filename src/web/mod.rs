//! The pages of `hubtender ui`, which render the values of `view` on the server.
//!
//! Watches keep the fleet in memory, so a page asks nothing of the hub. What has to be asked for, such as Events, is a
//! *part* that the page loads afterwards. One script follows a stream of versions, and loads the page again for each.

mod app;
mod event_watches;
mod feed;
mod guard;
mod links;
mod pages;
mod server;
mod settings;
mod shown;
mod viewer;

pub use self::{server::Server, settings::Settings};
