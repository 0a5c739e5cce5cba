//! The testbed's own promises, which other tests would silently rely on.

use std::time::{Duration, Instant};

use serde_json::json;
use testbed::capi::Capi;
use testbed::{ControlPlane, Mode, Proxy, User, crds, eventually};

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

#[test]
fn a_proxy_delays_counts_holds_back_and_refuses() {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    let echo = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = Proxy::start(echo.local_addr().unwrap(), Duration::from_millis(50)).unwrap();
    std::thread::spawn(move || echo.accept().and_then(|(stream, _)| std::io::copy(&mut &stream, &mut &stream)));
    let (mut client, mut byte) = (TcpStream::connect(proxy.address()).unwrap(), [0]);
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
