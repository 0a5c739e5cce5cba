//! The pages of sample fleets: their size, and what becomes of text from clusters.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::watch;

use super::{delivery, member, members, overview, parts, widgets};
use crate::{
    api::Key,
    runtime::{Client, ClusterType, blocking::BlockingPool},
    view::{
        fleet::{Resource, Snapshot, samples},
        rollout::{Named, PartAction, PartChange, RevisionDiff},
    },
    web::{
        app::{App, Visit},
        settings::Settings,
        shown::{Board, Shown},
    },
};

const LIMIT: usize = 300_000;

/// Its client is never called.
fn visit(snapshot: Snapshot) -> Visit {
    let config = kube::Config::new("http://127.0.0.1".parse().unwrap());
    let settings = Settings {
        hub: Client::new(config, ClusterType::Hub).unwrap(),
        hub_name: "prod".into(),
        server: "hub:6443".into(),
        user: None,
        namespace: None,
        default_namespace: "default".into(),
        installation: "hubtender".into(),
        allows_actions: true,
        access: Arc::default(),
        advice: samples::advice(),
        doctor: Box::new(|| unreachable!()),
    };
    let shown = Shown { board: Some(Arc::new(Board::of(snapshot, samples::now()))), ..Shown::default() };
    let app =
        App { settings, base: "/secret/".into(), shown: watch::channel(shown.clone()).1, pool: BlockingPool::new(1) };
    Visit { app: Arc::new(app), shown, here: "./".into(), now: samples::now() }
}

/// The overview, the members, a Delivery and a member.
fn pages(visit: &Visit) -> [String; 4] {
    let board = visit.shown.board.as_ref().unwrap();
    let pages = [
        overview::page(visit, board),
        members::page(board, &members::Parameters::default()),
        delivery::page(visit, board, &Key::new("fleet", "cni"), &delivery::Parameters::default()),
        member::page(visit, board, &Key::new("fleet", "edge-3")),
    ];
    pages.map(|page| page.render(visit).into_string())
}

#[tokio::test]
async fn five_thousand_members_each_have_a_cell_and_every_page_stays_small() {
    let pages = pages(&visit(samples::fleet(5000, 10)));
    assert_eq!(pages[0].matches("\"></a>").count(), 5000);
    assert_eq!(pages[1].matches("<tr id=").count(), 50);
    pages.iter().for_each(|page| assert!(page.len() < LIMIT, "{}", page.len()));
}

#[tokio::test]
async fn what_a_member_reports_stays_text() {
    let text = "\"><img src=x>";
    let mut snapshot = samples::fleet(3, 1);
    let held = json!([{"approval": text, "cause": "Revision", "count": 1, "objects": [text]}]);
    let report = json!({
        "state": "Failed", "revision": text, "message": text, "held": held, "sources": [{"name": text, "version": text}]
    });
    let metadata = json!({"name": "edge-3", "namespace": "fleet", "labels": {"region": "eu", text: text}});
    let member = json!({"metadata": metadata, "status": {"version": text, "deliveries": {"cni": report}}});
    snapshot.lists.get_mut(&Resource::Members).unwrap().1[2] = Arc::new(serde_json::from_value(member).unwrap());
    for page in pages(&visit(snapshot)) {
        assert!(page.contains("&quot;&gt;&lt;img src=x&gt;") && !page.contains("<img src=x"), "{page}");
    }
}

#[test]
fn a_long_diff_is_cut_and_says_how_to_see_it_all() {
    let named = |revision: &str| Named { revision: revision.into(), versions: Default::default() };
    let change = |_| PartChange {
        action: PartAction::Change,
        part: "ConfigMap a/b".into(),
        note: None,
        diff: "+a\n".repeat(5000),
    };
    let diff = RevisionDiff { from: named("a"), to: named("b"), changes: (0..1000).map(change).collect() };
    let page = parts::changes(&diff, "hubtender rollout diff").into_string();
    assert!(page.len() < LIMIT && page.contains("hubtender rollout diff"), "{}", page.len());
}

#[test]
fn a_page_that_is_not_there_gives_the_nearest() {
    let rows = [1, 2, 3];
    assert_eq!(widgets::paged(&rows, 2, Some("99")), (&[3][..], 2, 2));
    assert_eq!(widgets::paged(&rows, 2, Some("0")), (&[1, 2][..], 1, 2));
    assert_eq!(widgets::paged(&rows[..0], 2, Some("x")), (&[][..], 1, 1));
}
