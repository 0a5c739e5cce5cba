//! Keeps the bundle in a Secret. Writes are conditional, so processes that start together agree on one.

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::{TlsError, bundle::Bundle};
use crate::{
    api::{Key, Kind, Object, marks},
    runtime::{ApiError, Client},
};

const NAME: &str = "hubtender-webhook-tls";
const FORMAT: &str = "1";

/// The stored bundle if it serves `hosts`, else a new one in its place.
pub async fn ensure(hub: &Client, namespace: &str, hosts: &[String]) -> Result<Bundle, TlsError> {
    let (kind, now) = (Kind::of::<Secret>(), OffsetDateTime::now_utc());
    let stored = hub.get::<Object>(&kind, &Key::new(namespace, NAME)).await?;
    if let Some(bundle) = stored.as_ref().map(decode).filter(|bundle| bundle.serves(hosts, now)) {
        return Ok(bundle);
    }
    let bundle = Bundle::issue(hosts, now)?;
    let mut secret = encode(&bundle);
    let written = match stored {
        Some(stored) => hub.patch(&kind, &stored.metadata, secret).await,
        None => {
            secret["type"] = "kubernetes.io/tls".into();
            create_with_namespace(hub, namespace, &secret).await
        }
    };
    written.map_err(ApiError::without_values)?;
    tracing::info!(secret = NAME, namespace, "issued a webhook certificate");
    Ok(bundle)
}

async fn create_with_namespace(hub: &Client, namespace: &str, secret: &Value) -> Result<Object, ApiError> {
    let kind = Kind::of::<Secret>();
    match hub.create(&kind, namespace, secret).await {
        Err(error) if error.is_absent(namespace) => {
            hub.create::<Object>(&Kind::of::<Namespace>(), "", &json!({"metadata": {"name": namespace}})).await?;
            hub.create(&kind, namespace, secret).await
        }
        result => result,
    }
}

fn encode(bundle: &Bundle) -> Value {
    let encoded = |pem: &str| BASE64_STANDARD.encode(pem);
    json!({
        "metadata": {"name": NAME, "annotations": {marks::FORMAT: FORMAT}},
        "data": {
            "ca.crt": encoded(&bundle.ca_cert), "ca.key": encoded(&bundle.ca_key),
            "tls.crt": encoded(&bundle.cert), "tls.key": encoded(&bundle.key),
        },
    })
}

fn decode(secret: &Object) -> Bundle {
    let secret = secret.decode::<Value>().unwrap_or_default();
    let pem = |key: &str| {
        let bytes = BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap_or_default());
        String::from_utf8(bytes.unwrap_or_default()).unwrap_or_default()
    };
    Bundle { ca_cert: pem("ca.crt"), ca_key: pem("ca.key"), cert: pem("tls.crt"), key: pem("tls.key") }
}
