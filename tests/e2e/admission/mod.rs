//! The webhooks: called directly over TLS, and through the API server.

mod availability;
mod fixtures;
mod protocol;
mod through_the_hub;

use testbed::Service;
use testbed::http::Client;

use crate::world::Scene;

/// A client that trusts only the service's own CA, and the URL of one route.
fn webhook(scene: &Scene, route: &str) -> (Client, String) {
    let client = Service::webhook_client(scene.hub(), "hubtender-system").unwrap();
    (client, format!("https://{}{route}", scene.service().webhook_address()))
}
