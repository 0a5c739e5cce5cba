//! Runs a credential plugin once. No error holds anything that it printed.

use std::{io, process::Stdio};

use http::HeaderValue;
use jiff::Timestamp;
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
};

use crate::rules::access::{
    endpoint::bearer,
    expiry::Expiry,
    providers::{Invocation, Provider},
};

const OUTPUT_LIMIT_KIB: usize = 256;
const LOGGED_LIMIT: usize = 4 << 10;

pub struct Token {
    pub header: HeaderValue,
    pub expires: Option<Timestamp>,
}

pub(super) async fn run(provider: &Provider, invocation: &Invocation) -> Result<Token, String> {
    let exec = &provider.exec_config;
    let mut command = Command::new(&exec.command);
    command.args(&invocation.args).current_dir("/").env_clear();
    command.envs(provider.pass_env.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.envs(exec.env.iter().flatten().map(|variable| (&variable.name, &variable.value)));
    command.env("KUBERNETES_EXEC_INFO", &invocation.exec_info);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true);
    command.stderr(if provider.log_stderr { Stdio::piped() } else { Stdio::null() });
    let unrunnable = |error: io::Error| format!("its plugin cannot be run: {error}");
    let mut child = command.spawn().map_err(unrunnable)?;

    let (mut stdout, mut stderr) = (child.stdout.take(), child.stderr.take());
    let (mut output, mut errors) = (Vec::new(), Vec::new());
    let finishing = async {
        let limit = OUTPUT_LIMIT_KIB << 10;
        read_up_to(&mut stdout, limit + 1, &mut output).await.map_err(unrunnable)?;
        if output.len() > limit {
            return Err(format!("its plugin was stopped at the limit of {OUTPUT_LIMIT_KIB} KiB of output"));
        }
        let status = child.wait().await.map_err(unrunnable)?;
        if status.success() { Ok(()) } else { Err(format!("its plugin ended with {status}")) }
    };
    // The rest is dropped, so that the plugin does not wait to write it.
    let listening = async {
        let _ = read_up_to(&mut stderr, LOGGED_LIMIT, &mut errors).await;
        if let Some(pipe) = &mut stderr {
            let _ = tokio::io::copy(pipe, &mut tokio::io::sink()).await;
        }
        std::future::pending().await
    };
    let deadline = provider.timeout();
    let finished = tokio::select! {
        biased;
        never = listening => never,
        finished = tokio::time::timeout(deadline, finishing) => finished.ok(),
    };
    let too_slow = || Err(format!("its plugin was stopped at the limit of {} s", deadline.as_secs()));
    let token = finished.unwrap_or_else(too_slow).and_then(|()| read_token(&output, Timestamp::now()));
    if token.is_err() && !errors.is_empty() {
        tracing::warn!(provider = provider.name, stderr = &*String::from_utf8_lossy(&errors), "plugin printed");
    }
    token
}

async fn read_up_to(pipe: &mut Option<impl AsyncRead + Unpin>, limit: usize, into: &mut Vec<u8>) -> io::Result<()> {
    let Some(pipe) = pipe else { return Ok(()) };
    pipe.take(limit as u64).read_to_end(into).await.map(drop)
}

pub fn read_token(output: &[u8], now: Timestamp) -> Result<Token, String> {
    let credential: Value = serde_json::from_slice(output).unwrap_or_default();
    let status = &credential["status"];
    let Some(token) = status["token"].as_str() else {
        return Err(match status["clientKeyData"].is_null() {
            true => "its plugin printed no ExecCredential with a token".into(),
            false => "its plugin printed a client certificate, and only a token can be used".into(),
        });
    };
    let header = bearer(token).ok_or("its plugin printed a malformed token")?;
    let stated = serde_json::from_value::<Option<Timestamp>>(status["expirationTimestamp"].clone());
    let stated = stated.map_err(|_| "its plugin printed a malformed expirationTimestamp")?;
    // Go writes the year 1 for a time that is not set.
    let expires = stated.filter(|at| *at > Timestamp::UNIX_EPOCH).or_else(|| Some(Expiry::of_token(token)?.at));
    if expires.is_some_and(|at| at <= now) {
        return Err("its plugin printed a token that has expired".into());
    }
    Ok(Token { header, expires })
}
