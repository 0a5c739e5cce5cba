//! Many bad inputs at once. A limit on each is not enough to keep their sum under the memory cap.

use testbed::hostile::{self, Endless, EndlessMember, Input};
use testbed::{eventually, in_parallel};

use super::{assert_unharmed, start};

const CROWD: usize = 16;
/// In a crowd, these can come before a request's own limit.
const SHARED_LIMITS: [&str; 3] = ["MiB together; try again", "did not arrive within 5 s", "took over 8 s"];

#[test]
fn a_crowd_of_bad_requests_stays_under_the_cap() {
    let capped = &start();
    let cases = hostile::reviews();
    let cases = cases.iter().filter(|case| case.name.contains("bomb") || case.name.contains("tiny"));
    std::thread::scope(|scope| {
        scope.spawn(|| capped.assert_serves());
        in_parallel(cases.flat_map(|case| [case; CROWD]), |case| {
            let Input::Review(route, body) = &case.input else { panic!("{} is no review", case.name) };
            // A client that is still sending when its time is up is cut off before it can read why.
            let answer = testbed::retry("the request is answered", || capped.post(route, body));
            assert!(SHARED_LIMITS.iter().chain([&case.limit]).any(|limit| answer.contains(limit)), "{answer}");
        });
    });
    assert_unharmed(capped, "a crowd of bad requests");
}

#[test]
fn a_crowd_of_endless_members_stays_under_the_cap() {
    let capped = &start();
    let server = EndlessMember::start(Endless::Body).unwrap();
    let names: Vec<_> = (0..CROWD).map(|at| format!("endless-{at}")).collect();
    names.iter().for_each(|name| capped.join(name, &server.kubeconfig()));
    for name in &names {
        let is_cut_off = |status: &String| ["limit of 32 MiB", "MiB together"].iter().any(|it| status.contains(it));
        eventually("the member is cut off", || capped.status("Member", name), is_cut_off);
    }
    assert_unharmed(capped, "a crowd of endless members");
}
