//! A running `hubtender ui`, as an HTTP client sees it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::http::{Client, Response};
use crate::process::{Process, Usage, scratch_dir};

/// It is killed when dropped.
#[derive(Debug)]
pub struct Ui {
    process: Process,
    client: Client,
    address: SocketAddr,
    /// `/<secret>/`
    base: String,
}

/// An open stream of the versions that the pages follow.
#[derive(Debug)]
pub struct Changes(BufReader<TcpStream>);

impl Ui {
    /// Starts it with `--no-open`, and waits for its URL.
    pub fn start(binary: impl AsRef<Path>, kubeconfig: &Value, args: &[&str]) -> Result<Self> {
        Self::of(Command::new(binary.as_ref()).args(["ui", "--no-open"]).args(args), kubeconfig)
    }

    /// As [`Self::start`], for a command that has all its arguments.
    pub fn of(command: &mut Command, kubeconfig: &Value) -> Result<Self> {
        let folder = scratch_dir("ui")?;
        let (path, log) = (folder.join("kubeconfig"), folder.join("log"));
        fs::write(&path, kubeconfig.to_string())?;
        let mut process = Process::spawn(command.env("KUBECONFIG", path), &log)?;
        let first_line =
            || Ok::<_, anyhow::Error>(fs::read_to_string(&log)?.split_once('\n').context("no line")?.0.to_owned());
        process.wait_until("reachable", || first_line().map(drop))?;
        let url = first_line()?;
        let (address, secret) =
            url.strip_prefix("http://").and_then(|rest| rest.split_once('/')).context(url.clone())?;
        Ok(Self { process, client: Client::trusting("")?, address: address.parse()?, base: format!("/{secret}") })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL of a page, such as `members?state=failed`.
    pub fn url(&self, page: &str) -> String {
        format!("http://{}{}{page}", self.address, self.base)
    }

    /// Fetches a page.
    pub fn get(&self, page: &str) -> Result<Response> {
        self.client.get(&self.url(page))
    }

    /// Sends a request to any URL, with a form as its body.
    pub fn send(&self, method: &str, url: &str, headers: &[(&str, &str)], form: &str) -> Result<Response> {
        let request = http::Request::builder()
            .method(method)
            .uri(url)
            .header("content-type", "application/x-www-form-urlencoded");
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        self.client.send(request.body(form.into())?)
    }

    /// Opens the stream.
    pub fn changes(&self) -> Result<Changes> {
        let mut stream = TcpStream::connect(self.address)?;
        stream.set_read_timeout(Some(crate::timeout()))?;
        write!(stream, "GET {}changes HTTP/1.0\r\nHost: {}\r\n\r\n", self.base, self.address)?;
        Ok(Changes(BufReader::new(stream)))
    }

    /// Sends it a signal, such as `STOP`.
    pub fn signal(&mut self, signal: &str) -> Result<()> {
        self.process.signal(signal)
    }

    /// Its memory and CPU time.
    pub fn usage(&self) -> Result<Usage> {
        self.process.usage()
    }
}

impl Changes {
    /// Waits for the next message. A heartbeat repeats the last version.
    pub fn version(&mut self) -> Result<u64> {
        for line in (&mut self.0).lines() {
            if let Some(version) = line?.strip_prefix("data:") {
                return Ok(version.trim().parse()?);
            }
        }
        bail!("the stream has ended")
    }
}
