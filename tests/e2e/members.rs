//! Members: one for each Cluster, their status, and who may write them.

use std::time::Duration;

use serde_json::{Value, json};
use testbed::{Fault, FaultProxy, Objects, Proxy, User, eventually, in_parallel, retry};

use crate::world::{MEMBERS, Scene, assert_denied, assert_mentions};

const API: &str = "hubtender.dev/v1alpha1";

fn members(scene: &Scene) -> Objects {
    scene.on_hub(API, "Member")
}

fn member(scene: &Scene, name: &str) -> Value {
    json!({
        "apiVersion": API,
        "kind": "Member",
        "metadata": {"name": name, "namespace": scene.ns},
        "spec": {"kubeconfigSecretRef": {"name": format!("{name}-kubeconfig")}},
    })
}

fn condition<'a>(member: &'a Value, name: &str) -> &'a Value {
    let mut conditions = member["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

/// Waits for a reason of `Ready`, and returns its message.
#[track_caller]
pub fn wait_state(scene: &Scene, name: &str, reason: &str) -> String {
    let member = members(scene).wait(name, reason, |member| condition(member, "Ready")["reason"] == reason);
    condition(&member, "Ready")["message"].as_str().unwrap().to_owned()
}

#[test]
fn a_cluster_gets_a_member_that_follows_it_and_goes_with_it() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    wait_state(&scene, "edge", "Reachable");
    members(&scene).patch("edge", &json!({"metadata": {"labels": {"own": "yes"}}})).unwrap();

    let change = json!({"metadata": {"labels": {"fleet": null, "ring": "1"}}, "spec": {"paused": true}});
    scene.clusters().patch("edge", &change).unwrap();
    let labels = json!({"name": "edge", "own": "yes", "ring": "1"});
    members(&scene)
        .wait("edge", "follows", |member| member["status"]["labels"] == labels && member["spec"]["paused"] == true);
    scene.clusters().patch("edge", &json!({"spec": {"paused": false}})).unwrap();
    members(&scene).wait("edge", "resumes", |member| member["spec"]["paused"] == false);

    scene.clusters().delete("edge").unwrap();
    members(&scene).wait_gone("edge");
}

#[test]
fn a_member_that_a_user_made_is_not_taken_over() {
    let scene = Scene::shared();
    scene.hub().create(&member(&scene, "edge")).unwrap();
    wait_state(&scene, "edge", "NoKubeconfig");
    scene.bare_cluster("edge");
    let events = || scene.on_hub("v1", "Event").list().unwrap();
    eventually("the clash is reported", events, |events| {
        events.iter().any(|event| event["reason"] == "MemberNameTaken")
    });
    let metadata = &members(&scene).get("edge").unwrap()["metadata"];
    assert!(metadata["ownerReferences"].is_null() && metadata["labels"].is_null(), "{metadata}");
}

#[test]
fn each_way_of_being_out_of_reach_gives_its_cause() {
    let scene = Scene::shared();
    scene.hub().create(&member(&scene, "edge")).unwrap();
    assert_mentions(&wait_state(&scene, "edge", "NoKubeconfig"), &["edge-kubeconfig does not exist"]);

    let mut runs_a_program = MEMBERS[0].kubeconfig(User::Hubtender);
    runs_a_program["users"][0]["user"] = json!({"exec": {"command": "true"}});
    scene.put_kubeconfig("edge", &runs_a_program);
    assert_mentions(&wait_state(&scene, "edge", "BadKubeconfig"), &["exec is refused"]);

    scene.put_kubeconfig("edge", &MEMBERS[0].kubeconfig_for(MEMBERS[0].address(), "expired"));
    assert_mentions(&wait_state(&scene, "edge", "Unauthorized"), &["may have expired"]);

    let proxy = Proxy::start(MEMBERS[0].address(), Duration::ZERO).unwrap();
    proxy.set_mode(testbed::Mode::Refuse);
    scene.put_kubeconfig("edge", &MEMBERS[0].kubeconfig_for(proxy.address(), &MEMBERS[0].token(User::Hubtender)));
    assert_mentions(&wait_state(&scene, "edge", "Unreachable"), &["cannot connect"]);

    proxy.set_mode(testbed::Mode::Forward);
    wait_state(&scene, "edge", "Reachable");
    let version = MEMBERS[0].api().request("GET", "/version", None).unwrap()["gitVersion"].take();
    let identity = MEMBERS[0].api().objects("v1", "Namespace").get("kube-system").unwrap()["metadata"]["uid"].take();
    assert_eq!(members(&scene).get("edge").unwrap()["status"]["identity"], identity);
    let table = scene.world.hub.kubectl().unwrap().args(["get", "members", "-n", &scene.ns]).output().unwrap();
    assert_mentions(&String::from_utf8_lossy(&table.stdout), &["True", "Reachable", version.as_str().unwrap()]);
}

/// What a probe reads first. It goes on to `/version` only if this succeeds.
const PROBED: &str = "/api/v1/namespaces/kube-system";
/// A throttled call is made four times before it counts as refused.
const THROTTLED_PROBE: [Fault; 4] = [Fault::Throttled; 4];

/// Adds a reachable Member whose next probes meet `faults`.
///
/// A probe starts 3 s after the last one even if that is still retrying, which a throttled one does for up to 2.8 s.
/// On a busy machine the two then share the faults, so a test must hold however they are shared.
fn probed_with(scene: &Scene, name: &str, faults: &[Fault]) -> FaultProxy {
    let plane = &MEMBERS[0];
    let proxy = FaultProxy::start(plane, &plane.token(User::Hubtender), 0).unwrap();
    proxy.grant("token");
    scene.cluster_at(name, &plane.kubeconfig_for(proxy.address(), "token"));
    wait_state(scene, name, "Reachable");
    proxy.fail_next(PROBED, faults);
    proxy
}

/// The log's lines about this Member being unreachable. Its status may show that too briefly to be polled.
fn logged_outages(scene: &Scene, name: &str) -> Vec<String> {
    let kubeconfig = format!("{}/{name}-kubeconfig", scene.ns);
    let is_outage = |line: &&str| line.contains("member not reached") && line.contains(&kubeconfig);
    scene.service().log().lines().filter(is_outage).map(String::from).collect()
}

#[test]
fn one_refused_probe_leaves_a_member_up() {
    let scene = Scene::shared();
    in_parallel([("throttled", &THROTTLED_PROBE[..]), ("failing", &[Fault::ServerError])], |(name, faults)| {
        let proxy = probed_with(&scene, name, faults);
        eventually("a probe is refused", || proxy.injected(faults[0]), |count| *count > 0);
        let probes = proxy.forwarded("/version");
        eventually("a later probe succeeds", || proxy.forwarded("/version"), |now| *now > probes);
        assert_eq!(proxy.injected(faults[0]), faults.len() as u64);
        assert_eq!(logged_outages(&scene, name), [""; 0]);
    });
}

#[test]
fn it_takes_two_refused_probes_to_bring_a_member_down() {
    let scene = Scene::shared();
    // Enough for the second probe to be refused even if several later ones overlap it.
    let then_throttled = [vec![Fault::ServerError], THROTTLED_PROBE.repeat(10)].concat();
    let cases = [
        ("failing", &[Fault::ServerError; 2][..], "Internal error"),
        ("throttled", &then_throttled, "Too many requests"),
    ];
    in_parallel(cases, |(name, faults, second_refusal)| {
        let proxy = probed_with(&scene, name, faults);
        // Cheaper to poll than the log, for the half minute until the next probe.
        eventually("a probe is refused", || proxy.injected(faults[0]), |count| *count > 0);
        let outages = eventually("it goes down", || logged_outages(&scene, name), |outages| !outages.is_empty());
        assert_mentions(&outages[0], &[second_refusal]);
    });
}

#[test]
fn a_connection_that_nothing_needs_is_closed_and_opened_again_for_work() {
    let scene = Scene::shared();
    let proxy = Proxy::start(MEMBERS[0].address(), Duration::ZERO).unwrap();
    scene.cluster_at("edge", &MEMBERS[0].kubeconfig_for(proxy.address(), &MEMBERS[0].token(User::Hubtender)));
    wait_state(&scene, "edge", "Reachable");
    eventually("the connection is closed", || proxy.open_connections(), |open| *open == 0);
    scene.put_marker("work", "1");
    scene.apply_once("work", &["work"]);
    scene.wait_marker(0, "work", "1");
}

#[test]
fn copied_labels_follow_their_source_and_outlast_it() {
    let sources = [
        ("cluster.open-cluster-management.io/v1", "ManagedCluster", json!({"hubAcceptsClient": true})),
        ("cluster.kubernetes-fleet.io/v1beta1", "MemberCluster", json!({"identity": {"kind": "User", "name": "edge"}})),
    ];
    for (api_version, kind, spec) in sources {
        let scene = Scene::shared();
        let labels = json!({"trusted.example/a": "1", "trusted.example/b": "1", "other": "1"});
        let metadata = json!({"name": scene.ns, "labels": labels});
        scene
            .hub()
            .create(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))
            .unwrap();
        let mut edge = member(&scene, "edge");
        edge["metadata"]["labels"] = json!({"trusted.example/b": "own"});
        edge["spec"]["labelsFrom"] = json!({"kind": kind, "name": scene.ns, "prefixes": ["trusted.example/"]});
        scene.hub().create(&edge).unwrap();
        let expected = json!({"trusted.example/a": "1", "trusted.example/b": "own"});
        members(&scene).wait("edge", "has the labels", |member| member["status"]["labels"] == expected);

        let source = scene.hub().objects(api_version, kind);
        source
            .patch(&scene.ns, &json!({"metadata": {"labels": {"trusted.example/a": null, "trusted.example/c": "2"}}}))
            .unwrap();
        let expected = json!({"trusted.example/b": "own", "trusted.example/c": "2"});
        members(&scene).wait("edge", "follows", |member| member["status"]["labels"] == expected);

        source.delete(&scene.ns).unwrap();
        let edge =
            members(&scene).wait("edge", "says so", |member| condition(member, "LabelsCopied")["status"] == "False");
        assert_mentions(condition(&edge, "LabelsCopied")["message"].as_str().unwrap(), &[kind, "does not exist"]);
        assert_eq!(edge["status"]["labels"], expected);
    }
}

#[test]
fn an_author_needs_the_right_to_read_the_secret_except_to_pause() {
    let scene = Scene::shared();
    let rbac = "rbac.authorization.k8s.io/v1";
    let metadata = json!({"name": "author", "namespace": scene.ns});
    let rules = json!([
        {"apiGroups": ["hubtender.dev"], "resources": ["members"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], "resourceNames": ["mine-kubeconfig"]},
    ]);
    scene.hub().create(&json!({"apiVersion": rbac, "kind": "Role", "metadata": metadata, "rules": rules})).unwrap();
    let binding = json!({
        "apiVersion": rbac, "kind": "RoleBinding", "metadata": metadata,
        "roleRef": {"kind": "Role", "name": "author"}, "subjects": [{"kind": "User", "name": User::Unprivileged.name()}],
    });
    scene.hub().create(&binding).unwrap();
    let author = scene.world.hub.api_as(User::Unprivileged);
    retry("the author may write Members", || author.create(&member(&scene, "mine")));

    let refusal = ["spec.kubeconfigSecretRef", "may not get secrets named theirs-kubeconfig"];
    assert_denied(author.create(&member(&scene, "theirs")), &refusal);
    scene.hub().create(&member(&scene, "theirs")).unwrap();
    let as_author = author.objects(API, "Member").within(&scene.ns);
    assert_denied(
        as_author.patch("theirs", &json!({"spec": {"serviceAccount": {"namespace": "a", "name": "b"}}})),
        &refusal,
    );
    as_author.patch("theirs", &json!({"spec": {"paused": true}})).unwrap();
}
