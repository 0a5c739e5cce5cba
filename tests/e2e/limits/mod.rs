//! Input past a limit is refused by name, within a memory cap, while good input beside it is served.
//!
//! The inputs are in `testbed::hostile`, since `make bench` times the same refusals.

mod crowds;

use testbed::hostile::{self, CappedHub, Case};

use crate::world::{HUBTENDER, full_hub};

/// Under the cap, which counts reserved memory too. It includes the pages of a debug binary.
const PEAK_MIB: f64 = 400.0;

fn start() -> CappedHub {
    CappedHub::on(full_hub(), HUBTENDER).unwrap()
}

#[track_caller]
fn assert_unharmed(capped: &CappedHub, after: &str) {
    capped.assert_serves();
    let peak = capped.service.usage().unwrap().peak_rss_mib;
    println!("{peak:.0} MiB after {after}");
    assert!(peak < PEAK_MIB, "the peak is {peak} MiB after {after}");
    assert!(!capped.service.log().contains("panicked"), "a panic after {after}");
}

fn assert_each_is_refused(capped: &CappedHub, cases: Vec<Case>) {
    for case in cases {
        let _sent = capped.assert_refuses(&case);
        assert_unharmed(capped, case.name);
    }
}

#[test]
fn the_service_runs_under_the_cap_and_refuses_each_bad_request() {
    let capped = start();
    assert_eq!(capped.service.memory_cap_mib().unwrap(), 512);
    assert_each_is_refused(&capped, hostile::reviews());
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
