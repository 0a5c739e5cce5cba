//! Who is let in, and where the secret may go.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use testbed::cli::{Ran, command};
use testbed::{Ui, User, retry, scratch_dir};

use super::helpers::ui_of;
use crate::world::{HUBTENDER, Scene, assert_mentions};

#[test]
fn a_request_needs_the_secret_the_exact_host_and_to_write_our_own_origin() {
    let scene = Scene::shared();
    let (ui, other) = (ui_of(&scene, &[]), ui_of(&scene, &[]));
    let (address, origin) = (ui.address(), format!("http://{}", ui.address()));
    assert_eq!(address.ip().to_string(), "127.0.0.1");
    let refusal = |method, url: &str, headers: &[(&str, &str)]| {
        let response = ui.send(method, url, headers, "action=pause").unwrap();
        assert_eq!(response.status(), 403, "{url} {headers:?}");
        response.into_body()
    };
    let others_secret = other.url("").replace(&other.address().to_string(), &address.to_string());
    for url in [format!("{origin}/"), format!("{origin}/changes"), format!("{origin}/app.js"), others_secret] {
        assert_mentions(&refusal("GET", &url, &[]), &["lacks this run's secret"]);
    }
    for host in [format!("localhost:{}", address.port()), format!("{address}.example"), "127.0.0.1".into()] {
        assert_mentions(&refusal("GET", &ui.url(""), &[("host", &host)]), &["Host header"]);
    }
    let (act, others_origin) = (ui.url(&format!("act/{}/app", scene.ns)), format!("http://{}", other.address()));
    let own = ("origin", origin.as_str());
    for headers in
        [&[][..], &[("origin", "null")], &[("origin", &others_origin)], &[own, ("sec-fetch-site", "same-site")]]
    {
        assert_mentions(&refusal("POST", &act, headers), &["did not come from one of these pages"]);
    }
    assert_mentions(
        &refusal("POST", &act, &[own, ("sec-fetch-site", "same-origin")]),
        &["read-only", "--allow-actions"],
    );

    for (page, status) in [("hub", 200), ("app.js", 200), ("no/such/page", 404)] {
        let response = ui.get(page).unwrap();
        assert_eq!(response.status(), status);
        let header = |name: &str| response.headers()[name].to_str().unwrap();
        let policy = header("content-security-policy");
        assert_mentions(
            policy,
            &["default-src 'none'", "script-src 'self';", "style-src 'self';", "frame-ancestors 'none'"],
        );
        assert_eq!([header("cache-control"), header("referrer-policy")], ["no-store", "same-origin"]);
    }
}

#[test]
fn it_refuses_a_pods_account_and_a_port_that_is_taken() {
    let scene = Scene::shared();
    let hub = scene.world.hub.address();
    let mut in_pod = command(HUBTENDER, None, &["ui", "--no-open"]);
    in_pod.env_remove("KUBECONFIG").env("KUBERNETES_SERVICE_HOST", hub.ip().to_string());
    in_pod.env("KUBERNETES_SERVICE_PORT", hub.port().to_string());
    assert_mentions(&Ran::of(&mut in_pod, b"").exits(2).stderr, &["does not run with a pod's account"]);
    let taken = scene.cli(&["ui", "--no-open", "--port", &hub.port().to_string()]).exits(3);
    assert_mentions(&taken.stderr, &[&format!("cannot listen on {hub}")]);
}

#[test]
fn the_browser_is_given_a_private_file_and_not_the_secret() {
    let scene = Scene::shared();
    let browser = scratch_dir("opener").unwrap().join("browser");
    // Another thread's child would hold a file that this process writes open, and so keep it from running.
    let write = r#"printf '#!/bin/sh\nprintf %%s "$*" >"$0.new" && mv "$0.new" "$0.args"\n' >"$0" && chmod +x "$0""#;
    assert!(Command::new("sh").args(["-c", write]).arg(&browser).status().unwrap().success());
    let kubeconfig = scene.world.hub.kubeconfig(User::Admin);
    let mut ui =
        Ui::of(Command::new(HUBTENDER).args(["ui", "-n", &scene.ns]).env("BROWSER", &browser), &kubeconfig).unwrap();
    let file = retry("the browser is started", || fs::read_to_string(browser.with_extension("args")));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_mentions(&fs::read_to_string(&file).unwrap(), &[&format!("url={}", ui.url(""))]);
    ui.signal("TERM").unwrap();
    testbed::eventually("the file is removed", || fs::exists(&file).unwrap(), |exists| !exists);
}
