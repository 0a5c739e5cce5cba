//! The testbed's own promises, which other tests would silently rely on.

use std::time::{Duration, Instant};

use serde_json::json;
use testbed::capi::Capi;
use testbed::{ControlPlane, Mode, PooledPlane, Proxy, User, crds, eventually};

#[test]
fn a_control_plane_audits_its_users_and_keeps_its_data_until_wiped() {
    let plane = ControlPlane::start("plane").unwrap();
    let namespaces = plane.api().objects("v1", "Namespace");
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "kept"}, "x": 1});
    plane.api().create_namespace("kept").unwrap();
    let warnings = plane.api_as(User::Hubtender).warnings_of(|api| api.create(&map)).unwrap();
    assert_eq!(warnings, [r#"unknown field "x""#]);
    assert_eq!(plane.api_as(User::Unprivileged).create(&map).unwrap_err().code, 403);
    let writes = eventually("it is audited", || plane.audit().writes(User::Hubtender, "kept"), |all| all.len() == 1);
    assert_eq!(
        (&*writes[0].verb, &*writes[0].resource, &*writes[0].name, writes[0].code),
        ("create", "configmaps", "a", 201)
    );

    crds::install(plane.api(), &crds::group(Capi::from_env().folder()).unwrap()).unwrap();
    Capi::from_env().create_cluster(plane.api(), "kept", "edge", &json!({})).unwrap();
    plane.start_controller_manager().unwrap();

    plane.stop();
    assert_eq!(namespaces.get("kept").unwrap_err().code, 0);
    plane.restart().unwrap();
    assert!(namespaces.exists("kept"));
    plane.wipe().unwrap();
    assert!(!namespaces.exists("kept"));
}

/// No other test in this binary uses the pool, so this one knows which server it gets.
#[test]
fn a_pooled_server_is_reused_with_its_data_audit_log_and_credentials_reset() {
    let capi = Capi::from_env();
    let definitions = crds::group(capi.folder()).unwrap();
    let first = PooledPlane::acquire(&definitions).unwrap();
    let address = first.address();
    let metadata = json!({"name": "held", "namespace": "default", "finalizers": ["example.org/hold"]});
    first
        .api_as(User::Hubtender)
        .create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))
        .unwrap();
    first.api().objects("v1", "Namespace").patch("default", &json!({"metadata": {"labels": {"a": "b"}}})).unwrap();
    crds::remove(first.api(), &definitions[..1]).unwrap();
    first.confine_service().unwrap();
    eventually("the write is audited", || first.audit().requests(User::Hubtender), |all| !all.is_empty());
    drop(first);

    let second = PooledPlane::acquire(&definitions).unwrap();
    assert_eq!(second.address(), address);
    assert!(!second.api().objects("v1", "ConfigMap").within("default").exists("held"));
    assert!(second.api().objects("v1", "Namespace").get("default").unwrap()["metadata"]["labels"]["a"].is_null());
    assert!(second.api().refresh(&definitions[0]).is_ok());
    assert_eq!(second.audit().requests(User::Hubtender), []);
    let kubeconfig = std::fs::read_to_string(second.kubeconfig_path(User::Hubtender)).unwrap();
    assert!(kubeconfig.contains(&second.token(User::Hubtender)));
    drop(second);

    let third = PooledPlane::acquire(&[]).unwrap();
    assert_eq!(third.address(), address);
    assert_eq!(capi.clusters(third.api(), "default").list().unwrap_err().code, 404);
}

#[test]
fn a_proxy_delays_counts_holds_back_and_refuses() {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    let echo = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = Proxy::start(echo.local_addr().unwrap(), Duration::from_millis(50)).unwrap();
    std::thread::spawn(move || echo.accept().and_then(|(stream, _)| std::io::copy(&mut &stream, &mut &stream)));
    let mut client = TcpStream::connect(proxy.address()).unwrap();
    let mut byte = [0];
    for _ in 0..2 {
        let start = Instant::now();
        client.write_all(b"a").unwrap();
        client.read_exact(&mut byte).unwrap();
        assert!(start.elapsed() >= Duration::from_millis(50));
    }
    assert_eq!(proxy.connections(), 1);

    proxy.set_mode(Mode::Silent);
    client.write_all(b"b").unwrap();
    client.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
    assert_eq!(client.read(&mut byte).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);

    proxy.set_mode(Mode::Refuse);
    client.set_read_timeout(Some(testbed::timeout())).unwrap();
    assert_eq!(client.read(&mut byte).unwrap(), 0);
}
