//! Input past a limit is refused by name, within a memory cap, while good input beside it is served.
//!
//! The inputs are in `testbed::hostile`, since `make bench` times the same refusals.

mod crowds;

use testbed::hostile::{self, Case, Range};

use crate::world::{HUBTENDER, full_hub};

/// Under the cap, which counts reserved memory too. It includes the pages of a debug binary.
const PEAK_MIB: f64 = 400.0;

fn start() -> Range {
    Range::on(full_hub(), HUBTENDER).unwrap()
}

#[track_caller]
fn assert_unharmed(range: &Range, after: &str) {
    range.assert_serves();
    let peak = range.service.usage().unwrap().peak_rss_mib;
    println!("{peak:.0} MiB after {after}");
    assert!(peak < PEAK_MIB, "the peak is {peak} MiB after {after}");
    assert!(!range.service.log().contains("panicked"), "a panic after {after}");
}

fn assert_each_is_refused(range: &Range, cases: Vec<Case>) {
    for case in cases {
        let _sent = range.assert_refuses(&case);
        assert_unharmed(range, case.name);
    }
}

#[test]
fn the_service_runs_under_the_cap_and_refuses_each_bad_request() {
    let range = start();
    assert_eq!(range.service.memory_cap_mib().unwrap(), 512);
    assert_each_is_refused(&range, hostile::reviews());
}

#[test]
fn each_bad_payload_is_refused() {
    assert_each_is_refused(&start(), hostile::sources());
}

#[test]
fn each_bad_expression_is_refused() {
    assert_each_is_refused(&start(), hostile::expressions());
}

#[test]
fn each_bad_member_is_cut_off() {
    assert_each_is_refused(&start(), hostile::members());
}
