//! The pages of sample fleets: their size, and what becomes of text from clusters.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::watch;

use super::{actions, delivery, map, member, members, overview, parts, widgets};
use crate::{
    api::{Key, delivery::HoldCause},
    runtime::{Client, ClusterType, blocking::BlockingPool},
    view::{
        fleet::{Resource, Snapshot, samples},
        held::Held,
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
    let (events, pool) = (Default::default(), BlockingPool::new(1));
    let app = App { settings, base: "/secret/".into(), shown: watch::channel(shown.clone()).1, events, pool };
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

/// A sample fleet whose objects are changed by replacing text in their JSON.
fn rewritten(mut snapshot: Snapshot, rewrite: impl Fn(&Key, String) -> String) -> Snapshot {
    for (kind, objects) in snapshot.lists.values_mut() {
        for object in objects {
            let text = rewrite(&object.key(), object.to_value(kind).to_string());
            *object = Arc::new(serde_json::from_str(&text).unwrap());
        }
    }
    snapshot
}

#[tokio::test]
async fn five_thousand_members_each_have_a_cell_and_every_page_stays_small_whatever_their_names() {
    let (namespace, name) = (format!("\"{}\"", "n".repeat(63)), format!("{}-", "m".repeat(248)));
    let longest = |_: &Key, text: String| text.replace("\"fleet\"", &namespace).replace("edge-", &name);
    let apart = |key: &Key, text: String| text.replace("\"fleet\"", &format!("\"{:n>63}\"", key.name));
    let fleet = || samples::fleet(5000, 10);
    for snapshot in [fleet(), rewritten(fleet(), longest), rewritten(fleet(), apart)] {
        let pages = pages(&visit(snapshot));
        assert_eq!(pages[0].matches("href=\"c/").count(), 5000);
        assert_eq!(pages[1].matches("<tr id=").count(), 50);
        pages.iter().for_each(|page| assert!(page.len() < LIMIT, "{}", page.len()));
    }
}

#[tokio::test]
async fn a_cell_leads_to_its_own_member_or_to_none_after_the_fleet_has_changed() {
    let (before, after) = (visit(samples::fleet(300, 1)), visit(samples::fleet(250, 0)));
    let [page, ..] = pages(&before);
    let members = &before.shown.board.as_ref().unwrap().fleet.members;
    let cells: Vec<_> = page.split("href=\"c/").skip(1).map(|rest| rest.split_once('"').unwrap().0).collect();
    assert_eq!(cells.len(), members.len());
    for (cell, member) in cells.into_iter().zip(members) {
        let stays = member.name["edge-".len()..].parse::<usize>().unwrap() <= 250;
        assert_eq!(map::member_of(&after, cell), stays.then(|| member.key()));
    }
}

#[tokio::test]
async fn an_action_is_acknowledged_only_for_a_moment() {
    let visit = visit(samples::fleet(3, 1));
    let is_shown = |at: i64| {
        let parameters = serde_json::from_value(json!({"done": "pause", "at": at.to_string()})).unwrap();
        let page = delivery::page(&visit, visit.shown.board.as_ref().unwrap(), &Key::new("fleet", "cni"), &parameters);
        page.render(&visit).into_string().contains("You paused it")
    };
    let now = visit.now.as_second();
    assert_eq!([now - 5, now - 600, i64::MAX].map(is_shown), [true, false, false]);
}

#[test]
fn the_confirmation_of_a_prune_names_every_member_and_counts_the_objects_that_it_cannot_name() {
    let members: Vec<_> = (0..40).map(|at| format!("edge-{at:02}")).collect();
    let objects = vec!["Namespace shop".into()];
    let held = Held { revision: "a1".into(), cause: HoldCause::Revision, count: 8, objects, member_count: 40, members };
    let page = actions::deletes(&held).into_string();
    assert!(held.members.iter().all(|name| page.contains(name)), "{page}");
    assert!(page.contains("Namespace shop") && page.contains("also deletes 7 more"), "{page}");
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
