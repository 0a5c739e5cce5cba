//! The pages, one file each. maud escapes every value, and nothing here marks one as HTML.

mod actions;
mod approvals;
mod delivery;
mod hub;
mod layout;
mod map;
mod member;
mod members;
mod objects;
mod overview;
mod parts;
mod rollouts;
#[cfg(test)]
mod tests;
mod welcome;
mod widgets;

use std::sync::Arc;

use axum::{Router, routing::get};

use super::app::App;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(overview::get))
        .route("/members", get(members::get))
        .route("/rollouts", get(rollouts::get))
        .route("/hub", get(hub::get))
        .route("/c/{cell}", get(map::open))
        .route("/c/{cell}/name", get(map::name))
        .route("/m/{namespace}/{name}", get(member::get))
        .route("/delivery/{namespace}/{name}", get(delivery::get))
        .route("/set/{namespace}/{name}", get(objects::set))
        .route("/sync/{name}", get(objects::sync))
        .route("/why", get(parts::why))
        .route("/events", get(parts::events))
        .route("/diff/{namespace}/{name}", get(parts::diff))
        .route("/doctor", get(parts::doctor))
        .route("/act/{namespace}/{name}", get(actions::confirm).post(actions::act))
        .route("/frame", get(layout::frame))
        .fallback(layout::unknown)
}
