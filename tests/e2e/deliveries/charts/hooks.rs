//! Hooks run in Helm's order, once for each member and change. These members have no Job controller, so the tests end
//! each Job; `make test-pods` runs real ones.

use super::*;

const NOW: &str = "2026-01-01T00:00:00Z";

fn as_hook(mut object: Value, phases: &str, more: Value) -> String {
    object["metadata"]["annotations"] = json!({"helm.sh/hook": phases});
    json_patch::merge(&mut object["metadata"]["annotations"], &more);
    object.to_string().replace("}}", "} }")
}

fn job(name: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "run", "image": "hook:1"}]});
    let spec = json!({"ttlSecondsAfterFinished": 0, "template": {"spec": pod}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
}

pub fn hook_job(name: &str, phases: &str) -> String {
    as_hook(job(name), phases, json!({}))
}

/// Does for a Job what its controller would.
pub fn end(jobs: &Objects, name: &str, succeeds: bool) {
    let (first, last) = if succeeds { ("SuccessCriteriaMet", "Complete") } else { ("FailureTarget", "Failed") };
    let condition = |name| json!({"type": name, "status": "True", "reason": "BackoffLimitExceeded"});
    let status = json!({"startTime": NOW, "completionTime": succeeds.then_some(NOW), "conditions": [condition(first), condition(last)]});
    jobs.patch_status(name, &status).unwrap();
}

impl Charts {
    fn jobs(&self) -> Objects {
        self.in_member(0, "batch/v1", "Job")
    }

    /// Waits until the Member reports that it waits for this Job, and ends that.
    #[track_caller]
    pub(super) fn finish(&self, phase: &str, name: &str, succeeds: bool) {
        let waiting = format!("{phase} hook Job {name}: it is running");
        let message = |it: &Value| it["status"]["deliveries"]["app"]["message"].to_string();
        self.fleet_members().wait("edge", &waiting, |it| message(it).contains(&waiting));
        self.jobs().wait(name, "is running", |it| it["status"]["conditions"].is_null());
        end(&self.jobs(), name, succeeds);
    }

    /// What the service has written in the member, as `verb name`.
    fn writes(&self) -> Vec<String> {
        self.member_writes(0).into_iter().map(|write| format!("{} {}", write.verb, write.name)).collect()
    }
}

#[test]
fn they_run_by_weight_around_the_apply_and_a_kill_repeats_none() {
    let charts = Charts::own();
    let tidy = |weight: &str| json!({"helm.sh/hook-weight": weight, "helm.sh/hook-delete-policy": "hook-succeeded"});
    let templates = [
        template("a", "1"),
        as_hook(job("migrate"), "pre-install", tidy("0")),
        as_hook(map("settings", "1"), "pre-install", tidy("-1")),
        hook_job("notify", "post-install"),
        hook_job("upgrade", "pre-upgrade"),
        hook_job("test", "test"),
    ];
    charts.publish("1.0.0", &templates);
    charts.install("1.0.0", json!({}));
    assert_eq!(charts.jobs().wait_present("migrate")["spec"]["ttlSecondsAfterFinished"], Value::Null);
    charts.service().restart().unwrap();
    charts.finish("pre-install", "migrate", true);
    charts.jobs().wait_present("notify");
    charts.service().kill();
    end(&charts.jobs(), "notify", true);
    charts.service().restart().unwrap();
    charts.wait_healthy(1, "");
    charts.wait_repaired(0, "a");
    let expected = [
        "create settings",
        "create migrate",
        "delete migrate",
        "delete settings",
        "patch a",
        "create notify",
        "patch a",
    ];
    // Only a hook must not be repeated. An apply may be, and changes nothing then.
    let mut writes = charts.writes();
    writes.dedup_by(|later, earlier| later == earlier && later == "patch a");
    assert_eq!(writes, expected);
}

#[test]
fn a_failed_hook_fails_the_member_before_the_apply_and_deleting_it_tries_again() {
    let charts = Charts::new();
    for version in ["1.0.0", "2.0.0"] {
        charts.publish(version, &[template("a", ".Chart.Version"), hook_job("migrate", "pre-upgrade,pre-rollback")]);
    }
    charts.install("1.0.0", json!({}));
    let first = charts.wait_healthy(1, "");
    charts.upgrade("2.0.0", json!({}));
    charts.finish("pre-upgrade", "migrate", false);
    let detail = charts.wait_detail("edge", "app", "HookFailed", &["Job migrate", "BackoffLimitExceeded", "delete it"]);
    assert_eq!([&detail["state"], &charts.value(0, "a")], ["Failed", "1.0.0"]);

    // By default a Job waits for the garbage collector, which this member lacks.
    let path = charts.jobs().path("migrate").unwrap();
    MEMBERS[0].api().request("DELETE", &path, Some(&json!({"propagationPolicy": "Background"}))).unwrap();
    charts.finish("pre-upgrade", "migrate", true);
    let second = charts.wait_healthy(1, &first);
    charts.annotate("app", "rollback", &format!("{second}/{first}"));
    charts.finish("pre-rollback", "migrate", true);
    charts.wait_marker(0, "a", "1.0.0");
}

#[test]
fn someone_elses_object_of_a_hooks_name_is_not_deleted_and_skip_runs_no_hook() {
    let charts = Charts::new();
    MEMBERS[0].api().apply_yaml(&charts.marker("settings", "theirs")).unwrap();
    charts.publish("1.0.0", &[template("a", "1"), as_hook(map("settings", "ours"), "pre-install", json!({}))]);
    charts.install("1.0.0", json!({}));
    charts.wait_detail("edge", "app", "HookFailed", &["ConfigMap settings", "is not this Delivery's"]);
    charts.upgrade("1.0.0", json!({"helm": {"hooks": "Skip"}}));
    charts.wait_healthy(1, "");
    assert_eq!(charts.writes(), ["patch a"]);
}

#[test]
fn post_hooks_run_again_when_repair_loses_what_one_had_written() {
    let charts = Charts::new();
    charts.publish("1.0.0", &[template("patched", "1"), template("plain", "1"), hook_job("patch", "post-install")]);
    charts.install("1.0.0", json!({}));
    charts.jobs().wait_present("patch");
    charts.delivered(0).patch("patched", &json!({"data": {"ca": "from the hook"}})).unwrap();
    charts.finish("post-install", "patch", true);
    charts.wait_healthy(1, "");

    charts.wait_repaired(0, "plain");
    charts.wait_repaired(0, "patched");
    charts.finish("post-install", "patch", true);
    charts.wait_healthy(1, "");
    assert_eq!(charts.writes()[2..], ["create patch", "patch plain", "patch patched", "delete patch", "create patch"]);
}

#[test]
fn delete_hooks_run_around_a_withdrawal_only_after_its_approval() {
    let charts = Charts::new();
    charts.publish("1.0.0", &[template("a", "1"), hook_job("drain", "pre-delete"), hook_job("sweep", "post-delete")]);
    charts.install("1.0.0", json!({}));
    charts.edit_spec(json!({"onWithdraw": "Delete"}));
    charts.wait_healthy(1, "");
    charts.all().delete("app").unwrap();
    let held = charts.wait_detail("edge", "app", "PruneHeld", &[]);
    assert_eq!(charts.writes(), ["patch a"]);

    charts.annotate("app", "approve-prune", held["held"][0]["approval"].as_str().unwrap());
    charts.finish("pre-delete", "drain", true);
    charts.finish("post-delete", "sweep", true);
    charts.all().wait_gone("app");
    assert_eq!(charts.writes(), ["patch a", "create drain", "delete a", "create sweep"]);
}

#[test]
fn delete_hooks_do_not_run_for_a_chart_that_another_delivery_takes() {
    let charts = Charts::new();
    charts.publish("1.0.0", &[template("a", "1"), template("b", "1"), hook_job("uninstall", "pre-delete")]);
    let chart = charts.source("1.0.0", &json!({}));
    charts.put("extra", &maps("extra"));
    let sources = json!([chart, {"kind": "ConfigMap", "name": "extra"}]);
    charts.hub().create(&charts.delivery("app", &json!({"sources": sources, "onWithdraw": "Delete"}))).unwrap();
    charts.wait_healthy(1, "");
    charts.hub().create(&charts.delivery("next", &json!({"sources": [chart]}))).unwrap();
    charts.wait_detail("edge", "next", "Conflict", &[]);

    charts.all().delete("app").unwrap();
    let held = charts.wait_detail("edge", "app", "PruneHeld", &["delete hooks"]);
    charts.annotate("app", "approve-prune", held["held"][0]["approval"].as_str().unwrap());
    charts.all().wait_gone("app");
    charts.wait_delivered("next", "");
    assert_eq!((charts.deleted(), charts.jobs().exists("uninstall")), (vec!["extra".to_owned()], false));
}

#[test]
fn a_later_source_waits_for_a_charts_pre_hooks_and_does_not_hold_them_up() {
    let charts = Charts::new();
    charts.publish("1.0.0", &[hook_job("prepare", "pre-install")]);
    let widget =
        json!({"apiVersion": format!("{}.example.org/v1", charts.ns), "kind": "Widget", "metadata": {"name": "one"}});
    charts.put("later", &[map("later", "1"), widget]);
    let sources = json!([charts.source("1.0.0", &json!({})), {"kind": "ConfigMap", "name": "later"}]);
    charts.hub().create(&charts.delivery("app", &json!({"sources": sources}))).unwrap();
    charts.jobs().wait_present("prepare");
    assert!(!charts.delivered(0).exists("later"));
    MEMBERS[0].api().create(&super::crds::crd(&charts, "from the hook")).unwrap();
    end(&charts.jobs(), "prepare", true);
    charts.wait_healthy(1, "");
}

#[test]
fn a_delivery_that_is_created_again_upgrades_what_it_left_and_keeps_its_random_values() {
    let charts = Charts::new();
    let password =
        template("password", "randAlphaNum 24").replace("}\ndata", ", annotations: {helm.sh/hook: pre-install}}\ndata");
    charts.publish("1.0.0", &[password, template("key", "randAlphaNum 24")]);
    let install = || {
        charts.install("1.0.0", json!({}));
        charts.wait_healthy(1, "");
        charts.all().delete("app").unwrap();
        charts.all().wait_gone("app");
        [charts.value(0, "password"), charts.value(0, "key")]
    };
    assert_eq!(install(), install());
}
