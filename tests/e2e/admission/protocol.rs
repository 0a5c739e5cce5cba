//! Requests that an API server would never send get a clear error, and harm no other.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::webhook;
use crate::world::{Scene, assert_mentions};

const ROUTE: &str = "/mutate/clusterresourceset";
const LIMIT: usize = 7 << 20;

fn review(scene: &Scene) -> String {
    let group = "addons.cluster.x-k8s.io";
    let version = scene.capi.version();
    let request = json!({
        "uid": "1",
        "kind": {"group": group, "version": version, "kind": "ClusterResourceSet"},
        "resource": {"group": group, "version": version, "resource": "clusterresourcesets"},
        "name": "addons",
        "namespace": scene.ns,
        "operation": "CREATE",
        "userInfo": {"username": "someone"},
        "object": scene.set("addons", &["settings"]),
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string()
}

#[track_caller]
fn assert_answered(scene: &Scene, body: &str) {
    let (client, url) = webhook(scene, ROUTE);
    let answer = client.post(&url, body).unwrap();
    assert_eq!(answer.status(), 200, "{}", answer.body());
    let answer: Value = serde_json::from_str(answer.body()).unwrap();
    assert!(answer["response"]["allowed"] == true && answer["response"]["patch"].is_string(), "{answer}");
}

/// Opens a request and sends `body`, which need not be all that `framing` announces.
fn begin(scene: &Scene, framing: &str, body: &[u8]) -> impl Read + use<> {
    let mut stream = webhook(scene, ROUTE).0.connect(scene.service().webhook_address()).unwrap();
    let head =
        format!("POST {ROUTE} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-type: application/json");
    write!(stream, "{head}\r\n{framing}\r\n\r\n").unwrap();
    stream.write_all(body).and_then(|()| stream.flush()).unwrap();
    stream
}

fn rest(mut stream: impl Read) -> String {
    let mut answer = Vec::new();
    // The server may close without a TLS goodbye; what it said before that is kept.
    let _ = stream.read_to_end(&mut answer);
    String::from_utf8_lossy(&answer).into_owned()
}

#[test]
fn a_body_that_is_no_review_gets_400_with_a_reason() {
    let scene = Scene::shared();
    let (client, url) = webhook(&scene, ROUTE);
    let whole = review(&scene);
    let no_request = r#"{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}"#;
    let wrong_type = r#"{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": "hunter2"}"#;
    for body in ["", "hunter2", "[]", "{}", no_request, wrong_type, &whole[..whole.len() / 2], &"[".repeat(100_000)] {
        let answer = client.post(&url, body).unwrap();
        assert_eq!(answer.status(), 400, "{body:.80}: {}", answer.body());
        assert_mentions(answer.body(), &["AdmissionReview"]);
        assert!(!answer.body().contains("hunter2"), "the body is echoed: {}", answer.body());
    }
    assert_answered(&scene, &whole);
}

#[test]
fn a_body_may_be_7_mib_and_no_more() {
    let scene = Scene::shared();
    let mut body = review(&scene);
    body += &" ".repeat(LIMIT - body.len());
    assert_answered(&scene, &body);

    let announced = rest(begin(&scene, &format!("content-length: {}", LIMIT + 1), format!("{body} ").as_bytes()));
    assert_mentions(&announced, &["HTTP/1.1 413", "7 MiB"]);
    let chunked = rest(begin(
        &scene,
        "transfer-encoding: chunked",
        format!("{:x}\r\n{body} \r\n0\r\n\r\n", LIMIT + 1).as_bytes(),
    ));
    assert_mentions(&chunked, &["HTTP/1.1 413", "7 MiB"]);
}

#[test]
fn slow_bodies_get_408_and_hold_up_nobody() {
    let scene = Scene::shared();
    let stalled: Vec<_> = (0..16).map(|_| begin(&scene, "content-length: 1000", b"{")).collect();
    assert_answered(&scene, &review(&scene));
    for stream in stalled {
        assert_mentions(&rest(stream), &["HTTP/1.1 408", "5 s"]);
    }
}

#[test]
fn a_connection_that_never_speaks_tls_is_closed() {
    let scene = Scene::shared();
    let mut silent = TcpStream::connect(scene.service().webhook_address()).unwrap();
    let mut plain = TcpStream::connect(scene.service().webhook_address()).unwrap();
    plain.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    assert_answered(&scene, &review(&scene));
    silent.set_read_timeout(Some(testbed::timeout())).unwrap();
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
}

#[test]
fn only_posts_to_known_routes_are_served() {
    let scene = Scene::shared();
    let (client, url) = webhook(&scene, ROUTE);
    assert_eq!(client.get(&url).unwrap().status(), 405);
    assert_eq!(client.post(&webhook(&scene, "/mutate/pod").1, review(&scene)).unwrap().status(), 404);
}
