//! The files that are made from the binary and the chart. `make manifests` writes them through the first test.

use std::fs;
use std::path::Path;

use serde_json::Value;
use testbed::{crds, parse_yaml};

use super::{MODES, ROOT, read, template, text};
use crate::world::HUBTENDER;

const HEADER: &str = "# Made by `make manifests`. Do not edit.\n";
const CRDS: &str = "manifests/chart/files/crds";
const NAMESPACE: &str = "\
apiVersion: v1
kind: Namespace
metadata:
  name: hubtender-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
";

/// Writes the file or, unless asked to, checks it.
fn keep(path: &str, content: &str) {
    let file = Path::new(ROOT).join(path);
    let content = format!("{HEADER}{content}");
    if std::env::var_os("WRITE_MANIFESTS").is_some() {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, &content).unwrap();
    }
    assert!(fs::read_to_string(file).is_ok_and(|stored| stored == content), "{path} is stale; run `make manifests`");
}

/// Without the hook, which `kubectl apply` would run at once.
fn plain(mode: &str, flags: &[&str]) -> String {
    let flags = [&["--no-hooks", "--set", &format!("certificates.mode={mode}")], flags].concat().join(" ");
    let rendered = template("hubtender", "hubtender-system", &flags.split(' ').collect::<Vec<_>>()).unwrap();
    let kept: Vec<_> = rendered.lines().filter(|line| !line.starts_with("# Source: ")).collect();
    kept.join("\n").split("\n---\n").map(str::trim_end).collect::<Vec<_>>().join("\n---\n") + "\n"
}

#[test]
fn generated_files_are_current() {
    let definitions = crds::own(HUBTENDER.as_ref()).unwrap();
    for crd in &definitions {
        keep(&format!("{CRDS}/{}.yaml", text(&crd["spec"]["names"]["plural"])), &serde_saphyr::to_string(crd).unwrap());
    }
    let stored = fs::read_dir(Path::new(ROOT).join(CRDS)).unwrap().count();
    assert_eq!(stored, definitions.len(), "{CRDS} holds a CRD that `hubtender crds` does not print");
    for mode in MODES {
        let path = format!("manifests/{mode}/hubtender.yaml");
        keep(&path, &format!("{NAMESPACE}{}", plain(mode, &[])));
        assert_faithful(&parse_yaml(&read(&path)).unwrap(), &definitions);
    }
    for file in ["issuer.yaml", "certificate.yaml"] {
        keep(&format!("certs/{file}"), &plain("cert-manager", &["--show-only", &format!("templates/{file}")]));
    }
    let chart = &parse_yaml(&read("manifests/chart/Chart.yaml")).unwrap()[0];
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2], "Chart.yaml is stale");
}

/// The CRDs came through Helm unchanged, and nothing is there that the process writes.
fn assert_faithful(objects: &[Value], definitions: &[Value]) {
    for crd in definitions {
        let shipped = objects.iter().find(|object| object["metadata"]["name"] == crd["metadata"]["name"]).unwrap();
        assert_eq!((&shipped["spec"], &shipped["metadata"]["labels"]), (&crd["spec"], &crd["metadata"]["labels"]));
    }
    for object in objects {
        assert!(!["Secret", "Lease", "Job"].contains(&text(&object["kind"])), "{object}");
        assert!(object.get("webhooks").is_none(), "{object}");
        assert!(object.get("aggregationRule").is_none() || object.get("rules").is_none(), "{object}");
    }
}
