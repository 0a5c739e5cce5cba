//! Lets through only the requests of this user's browser, and tells the browser to trust nothing in a page.
//!
//! The secret keeps out other users of the machine, the `Host` check a site whose name resolves to loopback, and the
//! `Origin` check a site that has learnt the URL.

use std::{io, net::SocketAddr, sync::Arc};

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{HeaderValue, Method, StatusCode, Uri};
use ring::rand::{SystemRandom, generate};
use subtle::ConstantTimeEq;

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
         form-action 'self'; base-uri 'self'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    // With no-referrer, a browser would send our own forms with the Origin "null".
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub struct Guard {
    host: String,
    origin: String,
    /// `/<secret>/`
    pub base: String,
}

impl Guard {
    pub fn new(address: SocketAddr) -> io::Result<Self> {
        let secret: [u8; 18] =
            generate(&SystemRandom::new()).map_err(|_| io::Error::other("no random numbers"))?.expose();
        // A browser leaves out the default port.
        let host = if address.port() == 80 { address.ip().to_string() } else { address.to_string() };
        Ok(Self {
            origin: format!("http://{host}"),
            host,
            base: format!("/{}/", BASE64_URL_SAFE_NO_PAD.encode(secret)),
        })
    }

    pub fn url(&self) -> String {
        format!("{}{}", self.origin, self.base)
    }

    /// The request's path and query without the secret, or why it is refused.
    fn admit(&self, request: &Request) -> Result<Uri, &'static str> {
        let is_only = |name, value: &str| request.headers().get_all(name).iter().eq([value]);
        if !is_only("host", &self.host) || request.uri().authority().is_some() {
            return Err("The Host header is not this server's address. Open the URL that hubtender ui printed.");
        }
        let path = request.uri().path_and_query().map_or("", |path| path.as_str());
        let has_secret = path.as_bytes().get(..self.base.len()).is_some_and(|it| it.ct_eq(self.base.as_bytes()).into());
        if !has_secret {
            return Err("The URL lacks this run's secret. Open the URL that hubtender ui printed.");
        }
        let is_own_site = !request.headers().contains_key("sec-fetch-site") || is_only("sec-fetch-site", "same-origin");
        let only_reads = [Method::GET, Method::HEAD].contains(request.method());
        if !(only_reads || (is_own_site && is_only("origin", &self.origin))) {
            return Err("The request did not come from one of these pages.");
        }
        path[self.base.len() - 1..].parse().map_err(|_| "The URL is malformed.")
    }
}

pub async fn check(State(guard): State<Arc<Guard>>, mut request: Request, next: Next) -> Response {
    let mut response = match guard.admit(&request) {
        Ok(uri) => {
            *request.uri_mut() = uri;
            next.run(request).await
        }
        Err(cause) => (StatusCode::FORBIDDEN, cause).into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
