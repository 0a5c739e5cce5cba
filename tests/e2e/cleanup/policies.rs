//! CleanupPolicies, the shipped examples among them.

use super::*;

fn held(api: &Api, (api_version, kind): (&str, &str), metadata: Value) -> Value {
    let metadata = merged(json!({"finalizers": [HOLD]}), metadata);
    api.create(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})).unwrap()
}

#[test]
fn the_open_cluster_management_example_releases_only_the_leaving_clusters_terminating_works() {
    const WORK: (&str, &str) = ("work.open-cluster-management.io/v1", "ManifestWork");
    const CLUSTER: (&str, &str) = ("cluster.open-cluster-management.io/v1", "ManagedCluster");
    let api = &world().hub.api().clone();
    api.create(&example("open-cluster-management")[0]).unwrap();
    wait_ready(api, "ocm-works", "UnknownKind");
    let works = define(api, WORK.0, WORK.1, "Namespaced");
    let namespaces = api.objects("v1", "Namespace");
    let both = json!(["cluster.open-cluster-management.io/manifest-work-cleanup", HOLD]);
    for ns in ["ocm-leaves", "ocm-stays", "ocm-gone", "ocm-unrelated"] {
        api.create_namespace(ns).unwrap();
        for name in ["live", "stuck"] {
            held(api, WORK, json!({"namespace": ns, "name": name, "finalizers": both}));
        }
        works.clone().within(ns).delete("stuck").unwrap();
    }
    for name in ["ocm-leaves", "ocm-stays"] {
        held(api, CLUSTER, json!({"name": name}));
    }
    let label = json!({"metadata": {"labels": {"open-cluster-management.io/cluster-name": "ocm-gone"}}});
    namespaces.patch("ocm-gone", &label).unwrap();
    for ns in ["ocm-unrelated", "ocm-gone"] {
        namespaces.delete(ns).unwrap();
    }
    let deleted = api.objects(CLUSTER.0, CLUSTER.1).delete("ocm-leaves").unwrap();
    assert_eq!(wait_state(api, "ocm-works", "ocm-leaves", "Waiting")["deadline"], deadline(&deleted, 900).to_string());
    assert_eq!(finalizers(&works.clone().within("ocm-leaves"), "stuck"), both);

    policies(api).patch("ocm-works", &json!({"spec": {"after": "1s"}})).unwrap();
    for owner in ["ocm-leaves", "ocm-gone"] {
        wait_state(api, "ocm-works", owner, "Released");
    }
    let changed = works.list().unwrap().into_iter().filter(|work| work["metadata"]["finalizers"] != both);
    let changed: Vec<_> =
        changed.map(|it| ["namespace", "name", "finalizers"].map(|key| it["metadata"][key].clone())).collect();
    assert_eq!(json!(changed), json!([["ocm-gone", "stuck", [HOLD]], ["ocm-leaves", "stuck", [HOLD]]]));
    wait_event(api, "ocm-works", "FinalizersRemoved", &["ManagedCluster ocm-leaves", "manifest-work-cleanup"]);
}

#[test]
fn the_cluster_api_example_is_a_dry_run_first_and_spares_the_neighbour() {
    let world = world();
    let api = world.hub.api();
    let version = format!("cluster.x-k8s.io/{}", world.capi.version());
    let machines = define(api, &version, "Machine", "Namespaced").within("capi");
    let clusters = world.capi.clusters(api, "capi");
    api.create_namespace("capi").unwrap();
    for name in ["leaves", "stays"] {
        world.capi.create_cluster(api, "capi", name, &json!({})).unwrap();
        clusters.patch(name, &json!({"metadata": {"finalizers": [HOLD]}})).unwrap();
        let labels = json!({"cluster.x-k8s.io/cluster-name": name});
        let finalizers = ["machine.cluster.x-k8s.io"];
        held(
            api,
            (&version, "Machine"),
            json!({"namespace": "capi", "name": name, "labels": labels, "finalizers": finalizers}),
        );
        machines.delete(name).unwrap();
    }
    let example = example("cluster-api")[0].to_string().replace("cluster.x-k8s.io/v1beta2", &version);
    api.create(&merged(serde_json::from_str(&example).unwrap(), json!({"spec": {"after": "0s"}}))).unwrap();
    clusters.delete("leaves").unwrap();
    let plan = "Would remove machine.cluster.x-k8s.io from machines in capi: leaves";
    assert_eq!(wait_state(api, "capi-machines", "leaves", "DryRun")["message"], plan);
    wait_event(api, "capi-machines", "CleanupDryRun", &[plan]);
    assert!(machines.exists("leaves"));

    policies(api).patch("capi-machines", &json!({"spec": {"dryRun": false}})).unwrap();
    wait_state(api, "capi-machines", "leaves", "Released");
    assert!(!machines.exists("leaves") && machines.exists("stays"));
}

#[test]
fn a_namespace_that_a_neighbour_also_computes_is_left_until_the_neighbour_leaves() {
    const SITE: (&str, &str) = ("computed.example.org/v1", "Site");
    let api = &world().hub.api().clone();
    let sites = define(api, SITE.0, SITE.1, "Cluster");
    let maps = api.objects("v1", "ConfigMap").within("north");
    api.create_namespace("north").unwrap();
    for name in ["one", "two"] {
        held(api, SITE, json!({"name": name, "labels": {"region": "north"}}));
    }
    held(api, ("v1", "ConfigMap"), json!({"namespace": "north", "name": "a"}));
    maps.delete("a").unwrap();
    let spec = json!({
        "owner": {"apiVersion": SITE.0, "kind": SITE.1}, "after": "0s", "namespace": "${owner.metadata.labels.region}",
        "targets": [{"apiVersion": "v1", "kind": "ConfigMap", "finalizers": ["*"]}],
    });
    api.create(&policy("computed", spec)).unwrap();
    sites.delete("one").unwrap();
    let entry = wait_state(api, "computed", "one", "Released");
    assert_eq!(entry["message"], "Left 1 alone that another Site also has, such as ConfigMap north/a");
    assert!(maps.exists("a"));
    sites.delete("two").unwrap();
    maps.wait_gone("a");
}

#[test]
fn a_neighbour_that_one_selector_fails_for_still_protects_until_its_annotation_moves_it() {
    const SITE: (&str, &str) = ("partial.example.org/v1", "Site");
    let api = &world().hub.api().clone();
    let sites = define(api, SITE.0, SITE.1, "Cluster");
    let maps = api.objects("v1", "ConfigMap").within("east");
    api.create_namespace("east").unwrap();
    held(api, SITE, json!({"name": "one", "annotations": {"region": "east"}, "labels": {"team": "a"}}));
    held(api, SITE, json!({"name": "two", "annotations": {"region": "east"}}));
    held(api, ("v1", "ConfigMap"), json!({"namespace": "east", "name": "a"}));
    maps.delete("a").unwrap();
    let all = json!({"apiVersion": "v1", "kind": "ConfigMap", "finalizers": ["*"]});
    let by_team = json!({"kind": "Service", "selector": {"matchLabels": {"team": "${owner.metadata.labels.team}"}}});
    let spec = json!({
        "owner": {"apiVersion": SITE.0, "kind": SITE.1}, "after": "0s",
        "namespace": "${owner.metadata.annotations.region}", "targets": [all, merged(all.clone(), by_team)],
    });
    api.create(&policy("partial", spec)).unwrap();
    sites.delete("one").unwrap();
    wait_state(api, "partial", "one", "Released");
    assert!(maps.exists("a"));
    sites.patch("two", &json!({"metadata": {"annotations": {"region": "west"}}})).unwrap();
    maps.wait_gone("a");
}

#[test]
fn a_shared_namespace_is_released_once_disowned_and_others_objects_cause_no_reads() {
    const SITE: (&str, &str) = ("fixed.example.org/v1", "Site");
    let world = world();
    let api = world.hub.api();
    let sites = define(api, SITE.0, SITE.1, "Cluster");
    let maps = api.objects("v1", "ConfigMap").within("south");
    let [quiet, busy, landlord] =
        ["quiet", "busy", "landlord"].map(|name| reference_to(&held(api, SITE, json!({"name": name}))));
    let metadata = json!({"name": "south", "ownerReferences": [landlord]});
    api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).unwrap();
    let stick = |owner: &Value| {
        held(api, ("v1", "ConfigMap"), json!({"namespace": "south", "name": "a", "ownerReferences": [owner]}));
        maps.delete("a").unwrap();
    };
    stick(&quiet);
    let spec = json!({
        "owner": {"apiVersion": SITE.0, "kind": SITE.1}, "after": "0s", "namespace": "south",
        "targets": [{"apiVersion": "v1", "kind": "ConfigMap", "finalizers": ["*"], "ownedBy": true}],
    });
    api.create(&policy("fixed", spec)).unwrap();
    for name in ["quiet", "busy"] {
        sites.delete(name).unwrap();
        assert_mentions(&wait_state(api, "fixed", name, "Blocked").to_string(), &["another UID"]);
    }
    api.objects("v1", "Namespace").patch("south", &json!({"metadata": {"ownerReferences": null}})).unwrap();
    maps.wait_gone("a");
    wait_state(api, "fixed", "quiet", "Released");

    let reads = || world.hub.audit().matching(|it| it.resource == "sites" && it.name == "quiet").len();
    let before = reads();
    for _ in 0..6 {
        stick(&busy);
        maps.wait_gone("a");
    }
    // A retry from the time when it was blocked may still have been due.
    assert!(reads() <= before + 2, "{before} reads became {}", reads());
}

#[test]
fn owned_targets_are_patched_through_the_stored_version() {
    const SITE: (&str, &str) = ("owned.example.org/v1", "Site");
    let [owned, shared, other] = ["owned", "shared", "unowned"].map(|name| Member::join(&world(), name));
    let api = owned.api();
    let sites = define(api, SITE.0, SITE.1, "Cluster");
    let [one, two] = ["one", "two"].map(|name| reference_to(&held(api, SITE, json!({"name": name}))));
    for (member, owners) in [(&owned, json!([one])), (&shared, json!([one, two]))] {
        member.clusters.patch(&member.name, &json!({"metadata": {"ownerReferences": owners}})).unwrap();
    }
    let target = json!({
        "apiVersion": "cluster.kubernetes-fleet.io/v1", "kind": "MemberCluster",
        "finalizers": ["*"], "ownedBy": true, "includeLive": true,
    });
    let spec = json!({"owner": {"apiVersion": SITE.0, "kind": SITE.1}, "after": "0s", "targets": [target]});
    api.create(&policy("owned", spec)).unwrap();
    sites.delete("one").unwrap();
    wait_state(api, "owned", "one", "Released");
    assert_eq!([&owned, &shared, &other].map(|it| finalizers(&it.clusters, &it.name).is_null()), [true, false, false]);
    assert_eq!(owned.clusters.get("owned").unwrap()["spec"]["deleteOptions"]["validationMode"], "Skip");
}
