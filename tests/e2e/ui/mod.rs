//! `hubtender ui`. The tests in `browser` need Chromium, and `make test-ui` runs them.

mod actions;
mod browser;
mod freshness;
mod guards;
mod helpers;
mod pages;
