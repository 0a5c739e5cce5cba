//! Headless Chromium, driven through ChromeDriver. It can reach nothing but loopback.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::binaries::on_this_machine;
use crate::http::Client;
use crate::process::{Process, scratch_dir};
use crate::{Port, retry};

const FLAGS: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    // Chromium ends when the pipe closes, so it cannot outlive a driver that is killed.
    "--remote-debugging-pipe",
];

/// One browser. Elements are named by CSS selectors, and whatever acts on one first waits for it.
#[derive(Debug)]
pub struct Browser {
    client: Client,
    session: String,
    _driver: Process,
    _port: Port,
}

fn chromium() -> Result<PathBuf> {
    let chosen = env::var_os("TESTBED_CHROMIUM").filter(|it| !it.is_empty()).map(PathBuf::from);
    let found = || ["google-chrome", "chromium", "chromium-browser"].into_iter().find_map(on_this_machine);
    chosen.or_else(found).context("no chromium is in PATH; install it, or set TESTBED_CHROMIUM")
}

fn call(client: &Client, method: &str, url: &str, body: &Value) -> Result<Value> {
    let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    let response = client.send(http::Request::builder().method(method).uri(url).body(body)?)?;
    let value = serde_json::from_str::<Value>(response.body())?["value"].take();
    ensure!(response.status().is_success(), "{}", value["message"]);
    Ok(value)
}

impl Browser {
    /// Starts one with an empty profile.
    pub fn start() -> Result<Self> {
        let program =
            on_this_machine("chromedriver").context("no chromedriver is in PATH; Debian has it in chromium-driver")?;
        let (port, folder, client) = (Port::reserve()?, scratch_dir("browser")?, Client::trusting("")?);
        let mut driver = Process::spawn(
            Command::new(program).arg(format!("--port={}", port.address().port())),
            &folder.join("log"),
        )?;
        let root = format!("http://{}", port.address());
        driver.wait_until("ready", || call(&client, "GET", &format!("{root}/status"), &Value::Null).map(drop))?;
        let mut args = Vec::from(FLAGS.map(String::from));
        args.push(format!("--user-data-dir={}", folder.join("profile").display()));
        // Its sandbox refuses to start as root.
        args.extend((fs::metadata(&folder)?.uid() == 0).then(|| "--no-sandbox".into()));
        let wanted = json!({
            "goog:chromeOptions": {"binary": chromium()?, "args": args}, "goog:loggingPrefs": {"browser": "ALL"}
        });
        let session =
            call(&client, "POST", &format!("{root}/session"), &json!({"capabilities": {"alwaysMatch": wanted}}))?;
        let session = format!("{root}/session/{}", session["sessionId"].as_str().context("no session")?);
        let browser = Self { client, session, _driver: driver, _port: port };
        browser.resize(1280, 800)?;
        Ok(browser)
    }

    fn post(&self, path: &str, body: &Value) -> Result<Value> {
        call(&self.client, "POST", &format!("{}/{path}", self.session), body)
    }

    /// Sends a command of the DevTools protocol.
    pub fn devtools(&self, command: &str, parameters: &Value) -> Result<Value> {
        self.post("goog/cdp/execute", &json!({"cmd": command, "params": parameters}))
    }

    /// Sets the size of the page.
    pub fn resize(&self, width: u32, height: u32) -> Result<()> {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", &metrics).map(drop)
    }

    /// Loads a page in the present tab.
    #[track_caller]
    pub fn open(&self, url: &str) {
        self.post("url", &json!({"url": url})).unwrap();
    }

    /// Opens a `tab` or a `window`, goes to it, and returns its handle.
    pub fn add(&self, kind: &str) -> Result<String> {
        let handle =
            self.post("window/new", &json!({"type": kind}))?["handle"].as_str().context("no handle")?.to_owned();
        self.switch_to(&handle).map(|()| handle)
    }

    /// Goes to a tab or window.
    pub fn switch_to(&self, handle: &str) -> Result<()> {
        self.post("window", &json!({"handle": handle})).map(drop)
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("execute/sync", &json!({"script": format!("return {expression}"), "args": []})).unwrap()
    }

    fn element(&self, selector: &str) -> Result<String> {
        let found = self.post("element", &json!({"using": "css selector", "value": selector}))?;
        let id = found.as_object().and_then(|it| it.values().next()?.as_str()).context("no element")?;
        Ok(format!("element/{id}"))
    }

    /// Waits until an element's visible text holds every one of `parts`, and returns that text.
    #[track_caller]
    pub fn wait_text(&self, selector: &str, parts: &[&str]) -> String {
        retry(&format!("{selector} shows {parts:?}"), || {
            let url = format!("{}/{}/text", self.session, self.element(selector)?);
            let text = call(&self.client, "GET", &url, &Value::Null)?.as_str().context("no text")?.to_owned();
            ensure!(parts.iter().all(|part| text.contains(part)), "{text}");
            Ok(text)
        })
    }

    /// Waits until a JavaScript expression is true.
    #[track_caller]
    pub fn wait_true(&self, expression: &str) {
        crate::eventually(expression, || self.evaluate(expression), |value| *value == true);
    }

    /// Clicks an element with the mouse.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        // The driver would scroll it only to the edge of the page, where a sticky header covers it.
        let script = "document.querySelector(arguments[0]).scrollIntoView({block: 'center'})";
        retry(&format!("{selector} is clicked"), || {
            self.post("execute/sync", &json!({"script": script, "args": [selector]}))?;
            self.post(&format!("{}/click", self.element(selector)?), &json!({}))
        });
    }

    /// Focuses an element and presses keys, with WebDriver's characters for the special ones.
    #[track_caller]
    pub fn press(&self, selector: &str, keys: &str) {
        let element = retry(&format!("there is {selector}"), || self.element(selector));
        self.post(&format!("{element}/value"), &json!({"text": keys})).unwrap();
    }

    /// The errors in the console since the last call, such as an exception or a breach of the content security policy.
    pub fn errors(&self) -> Result<Vec<String>> {
        let log = self.post("se/log", &json!({"type": "browser"}))?;
        let errors =
            log.as_array().into_iter().flatten().filter(|it| it["level"] == "SEVERE" && it["source"] != "network");
        Ok(errors.map(|entry| entry["message"].to_string()).collect())
    }

    /// Saves the whole page as a PNG.
    pub fn screenshot(&self, path: &Path) -> Result<()> {
        let size =
            self.evaluate("({x: 0, y: 0, scale: 1, width: innerWidth, height: document.documentElement.scrollHeight})");
        let shot = self.devtools("Page.captureScreenshot", &json!({"clip": size, "captureBeyondViewport": true}))?;
        Ok(fs::write(path, BASE64_STANDARD.decode(shot["data"].as_str().context("no picture")?)?)?)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = call(&self.client, "DELETE", &self.session, &Value::Null);
    }
}
