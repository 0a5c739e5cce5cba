//! Turns one context of the user's kubeconfig into a self-contained kubeconfig.
//!
//! Unlike the service, this reads the files that the kubeconfig names, and can run its `exec` plugin. No error quotes
//! the kubeconfig or a credential.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::config::Kubeconfig;
use serde_json::{Value, json};

use crate::{
    cli::{
        exit::Failure,
        files::{name_of, read_bytes},
    },
    rules::manifest::decode,
};

/// One cluster and one user, with their files inline.
#[derive(Clone)]
pub struct Credentials {
    cluster: Value,
    user: Value,
}

impl Credentials {
    pub fn read(path: &Path, context: Option<&str>) -> Result<Self, Failure> {
        let unusable = |cause: &str| Failure::Unable(format!("cannot use {}: {cause}", name_of(path)));
        let text = decode(&read_bytes(path)?).map_err(|error| unusable(&error.to_string()))?;
        let file = Kubeconfig::from_yaml(&text).map_err(|_| unusable("it is not a kubeconfig in YAML or JSON"))?;
        let mut credentials = Self::of_context(&json!(file), context).map_err(|cause| unusable(&cause))?;
        credentials.inline_files(path.parent().unwrap_or(Path::new("")))?;
        Ok(credentials)
    }

    fn of_context(file: &Value, wanted: Option<&str>) -> Result<Self, String> {
        let all = |list: &str| file[list].as_array().into_iter().flatten();
        let names: Vec<_> = all("contexts").filter_map(|context| context["name"].as_str()).collect();
        let current = file["current-context"].as_str().filter(|name| !name.is_empty());
        let only = names.first().copied().filter(|_| names.len() == 1);
        let choose = |problem: String| match names.as_slice() {
            [] => "it has no contexts".into(),
            _ => format!("{problem}; pass --from-context with one of {}", names.join(", ")),
        };
        let name = wanted.or(current).or(only).ok_or_else(|| choose("it has no current-context".into()))?;
        let find = |list: &str, field: &str, name: &Value| {
            all(list).find(|named| named["name"] == *name).map(|named| named[field].clone()).filter(Value::is_object)
        };
        let context =
            find("contexts", "context", &name.into()).ok_or_else(|| choose(format!("it has no context {name}")))?;
        let part = |list, field| find(list, field, &context[field]).ok_or(format!("context {name} has no {field}"));
        Ok(Self { cluster: part("clusters", "cluster")?, user: part("users", "user")? })
    }

    /// As for kubectl, paths are relative to the kubeconfig.
    fn inline_files(&mut self, directory: &Path) -> Result<(), Failure> {
        let take = |part: &mut Value, field: &str| {
            let path = part.as_object_mut().and_then(|part| part.remove(field)).unwrap_or_default();
            path.as_str().filter(|path| !path.is_empty()).map(|path| directory.join(".").join(path))
        };
        let inline = |part: &mut Value, field: &str| {
            let inline = format!("{field}-data");
            if let Some(path) = take(part, field).filter(|_| part[&inline].is_null()) {
                part[&inline] = BASE64_STANDARD.encode(read_bytes(&path)?).into();
            }
            Ok::<_, Failure>(())
        };
        inline(&mut self.cluster, "certificate-authority")?;
        inline(&mut self.user, "client-certificate")?;
        inline(&mut self.user, "client-key")?;
        if let Some(path) = take(&mut self.user, "tokenFile") {
            let unusable = |error| Failure::Unable(format!("cannot use {}: {error}", name_of(&path)));
            self.user["token"] = decode(&read_bytes(&path)?).map_err(unusable)?.trim().into();
        }
        if let Some(program) = self.plugin().filter(|program| program.contains(std::path::is_separator)) {
            self.user["exec"]["command"] = directory.join(".").join(program).to_string_lossy().into();
        }
        Ok(())
    }

    pub fn server(&self) -> &str {
        self.cluster["server"].as_str().unwrap_or_default()
    }

    /// The program that logs the user in, if there is one.
    pub fn plugin(&self) -> Option<&str> {
        self.user["exec"]["command"].as_str()
    }

    /// Runs the `exec` plugin once, and replaces it with the credentials that it prints. It may prompt the user.
    pub fn after_plugin(&self) -> Result<Self, Failure> {
        let Some(program) = self.plugin() else { return Ok(self.clone()) };
        let exec = &self.user["exec"];
        let failed =
            |cause: &dyn std::fmt::Display| Failure::Unable(format!("the exec plugin {program} failed: {cause}"));
        let is_interactive = exec["interactiveMode"] != "Never" && std::io::IsTerminal::is_terminal(&std::io::stdin());
        let mut spec = json!({"interactive": is_interactive});
        if exec["provideClusterInfo"] == true {
            spec["cluster"] = self.cluster.clone();
        }
        let info = json!({"apiVersion": exec["apiVersion"], "kind": "ExecCredential", "spec": spec});
        let listed = |field: &str| exec[field].as_array().into_iter().flatten();
        let output = Command::new(program)
            .args(listed("args").filter_map(Value::as_str))
            .envs(listed("env").filter_map(|variable| variable["name"].as_str().zip(variable["value"].as_str())))
            .env("KUBERNETES_EXEC_INFO", info.to_string())
            .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
            .stderr(Stdio::inherit())
            .output()
            .map_err(|error| failed(&error))?;
        if !output.status.success() {
            return Err(failed(&output.status));
        }
        let status = serde_json::from_slice::<Value>(&output.stdout).unwrap_or_default()["status"].clone();
        let encoded = |field: &str| status[field].as_str().map(|pem| BASE64_STANDARD.encode(pem));
        if !status["token"].is_string() && encoded("clientKeyData").is_none() {
            return Err(failed(&"it printed no ExecCredential with a token or a client certificate"));
        }
        let mut user = self.user.clone();
        let given = json!({
            "exec": null,
            "token": status["token"],
            "client-certificate-data": encoded("clientCertificateData"),
            "client-key-data": encoded("clientKeyData"),
        });
        json_patch::merge(&mut user, &given);
        Ok(Self { cluster: self.cluster.clone(), user })
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { cluster: self.cluster.clone(), user: json!({"token": token}) }
    }

    /// A kubeconfig that holds nothing of the file's other contexts.
    pub fn kubeconfig(&self, name: &str) -> String {
        let file = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": self.cluster}],
            "users": [{"name": name, "user": self.user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        });
        format!("{file:#}\n")
    }
}
