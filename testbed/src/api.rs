//! A Kubernetes client for tests: JSON in, JSON out, any kind. It shares no code with the product's client.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::{Objects, http::Client};

/// A refusal by the API server, or a failure to reach it.
#[derive(Clone, Debug)]
pub struct ApiError {
    /// The HTTP status, or 0 when there was no answer.
    pub code: u16,
    /// What the server said.
    pub message: String,
}

impl ApiError {
    fn unanswered(cause: impl fmt::Display) -> Self {
        Self { code: 0, message: format!("{cause:#}") }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (code {})", self.message, self.code)
    }
}

impl std::error::Error for ApiError {}

/// The documents of a YAML stream, without the empty ones.
pub fn parse_yaml(text: &str) -> anyhow::Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_str_multiple(text)?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

/// One user's client for one cluster. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Api {
    client: Client,
    server: String,
    token: String,
    manager: String,
    dry_run: bool,
    warnings: Option<Arc<Mutex<Vec<String>>>>,
    /// Each `apiVersion/kind`'s plural, and whether it is namespaced.
    kinds: Arc<Mutex<HashMap<String, (String, bool)>>>,
}

impl Api {
    /// A client for the server at the URL `server`.
    pub fn new(server: &str, ca_pem: &str, token: &str) -> anyhow::Result<Self> {
        Ok(Self {
            client: Client::trusting(ca_pem)?,
            server: server.to_owned(),
            token: token.to_owned(),
            manager: "testbed".to_owned(),
            dry_run: false,
            warnings: None,
            kinds: Arc::default(),
        })
    }

    /// The same client with another bearer token.
    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    /// The same client writing as another field manager.
    pub fn with_manager(&self, manager: &str) -> Self {
        Self { manager: manager.to_owned(), ..self.clone() }
    }

    /// The same client with writes that pass admission and are not stored.
    pub fn dry_run(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    /// The `Warning` headers that `action`'s requests were answered with.
    pub fn warnings_of<T>(&self, action: impl FnOnce(&Self) -> Result<T, ApiError>) -> Result<Vec<String>, ApiError> {
        let warnings = Arc::<Mutex<Vec<String>>>::default();
        action(&Self { warnings: Some(warnings.clone()), ..self.clone() })?;
        Ok(warnings.lock().unwrap().clone())
    }

    /// The objects of one kind. Add [`Objects::within`] for a namespace.
    pub fn objects(&self, api_version: &str, kind: &str) -> Objects {
        Objects::new(self.clone(), api_version, kind)
    }

    /// Creates an object and returns it as stored.
    pub fn create(&self, object: &Value) -> Result<Value, ApiError> {
        self.request("POST", &self.siblings(object).path("")?, Some(object))
    }

    /// Replaces an object, as `kubectl replace` does.
    pub fn replace(&self, object: &Value) -> Result<Value, ApiError> {
        self.request("PUT", &self.path_of(object)?, Some(object))
    }

    /// Applies an object on the server's side, with force.
    pub fn apply(&self, object: &Value) -> Result<Value, ApiError> {
        self.send("PATCH", &(self.path_of(object)? + "?force=true"), "application/apply-patch+yaml", Some(object))
    }

    /// Applies each document of a YAML stream, in order.
    pub fn apply_yaml(&self, text: &str) -> anyhow::Result<Vec<Value>> {
        parse_yaml(text)?.iter().map(|object| Ok(self.apply(object)?)).collect()
    }

    /// Creates a namespace.
    pub fn create_namespace(&self, name: &str) -> Result<Value, ApiError> {
        self.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
    }

    /// The stored object with the same kind, namespace and name.
    pub fn refresh(&self, object: &Value) -> Result<Value, ApiError> {
        self.request("GET", &self.path_of(object)?, None)
    }

    /// Any other request. An answer that is not JSON comes back as a string.
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value, ApiError> {
        self.send(method, path, "application/json", body)
    }

    pub(crate) fn send(&self, method: &str, path: &str, media: &str, body: Option<&Value>) -> Result<Value, ApiError> {
        let mut url = format!("{}{path}", self.server);
        if method != "GET" {
            url += &format!("{}fieldManager={}", if path.contains('?') { '&' } else { '?' }, self.manager);
            url += if self.dry_run { "&dryRun=All" } else { "" };
        }
        let request = http::Request::builder().method(method).uri(url).header("content-type", media);
        let request = request.header("authorization", format!("Bearer {}", self.token));
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes());
        let response = self.client.send(request.map_err(ApiError::unanswered)?).map_err(ApiError::unanswered)?;
        if let Some(warnings) = &self.warnings {
            warnings.lock().unwrap().extend(response.headers().get_all("warning").iter().map(warning_text));
        }
        let (head, text) = response.into_parts();
        let answer = serde_json::from_str(&text).unwrap_or_else(|_| json!(text));
        if head.status.is_success() {
            return Ok(answer);
        }
        Err(ApiError { code: head.status.as_u16(), message: answer["message"].as_str().unwrap_or(&text).to_owned() })
    }

    /// The path of a kind's collection, in one namespace if it has them and one is given.
    pub(crate) fn collection(&self, api_version: &str, kind: &str, namespace: &str) -> Result<String, ApiError> {
        let root = format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
        let key = format!("{api_version}/{kind}");
        let known = self.kinds.lock().unwrap().get(&key).cloned();
        let (plural, namespaced) = match known {
            Some(known) => known,
            None => self.discover(&root, kind)?,
        };
        let scope =
            if namespaced && !namespace.is_empty() { format!("/namespaces/{namespace}") } else { String::new() };
        let path = format!("{root}{scope}/{plural}");
        self.kinds.lock().unwrap().insert(key, (plural, namespaced));
        Ok(path)
    }

    fn discover(&self, root: &str, kind: &str) -> Result<(String, bool), ApiError> {
        let list = self.request("GET", root, None)?;
        let found = list["resources"].as_array().into_iter().flatten().find_map(|resource| {
            let plural = resource["name"].as_str().filter(|name| resource["kind"] == kind && !name.contains('/'))?;
            Some((plural.to_owned(), resource["namespaced"] == true))
        });
        found.ok_or_else(|| ApiError { code: 404, message: format!("{root} serves no kind {kind}") })
    }

    fn siblings(&self, object: &Value) -> Objects {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        self.objects(text("/apiVersion"), text("/kind")).within(text("/metadata/namespace"))
    }

    fn path_of(&self, object: &Value) -> Result<String, ApiError> {
        let name = object["metadata"]["name"].as_str().ok_or_else(|| ApiError::unanswered("no metadata.name"))?;
        self.siblings(object).path(name)
    }
}

/// The text of a header such as `299 - "text"`.
fn warning_text(header: &http::HeaderValue) -> String {
    let header = String::from_utf8_lossy(header.as_bytes());
    let quoted = header.find('"').map_or(&*header, |start| &header[start..]);
    serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned())
}
