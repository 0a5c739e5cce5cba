//! One run of `helm template`.

use std::{io, sync::Arc};

use serde_json::{Value, json};

use super::{
    capabilities::{ApiSet, kinds_defined_by},
    compiled::CompiledChart,
    output::Rendered,
    stand_in::{Lookup, Lookups, StandIn},
};
use crate::{
    api::source::{CrdPolicy, HookPolicy},
    rules::helm::errors,
    runtime::{ApiError, Client, blocking::BLOCKING, json_that_is_yaml},
    sources::{
        render::RenderedObject,
        tools::{Folder, Job, Tool, ToolError, Tools},
    },
};

/// Why there is no render. Each message starts with the source.
#[derive(Clone, Debug, thiserror::Error)]
pub enum RenderError {
    /// It would fail in any member with the same inputs.
    #[error("{0}")]
    Failed(String),
    /// The same inputs may work later, or elsewhere: Helm is missing, say, or a lookup was refused.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Outage(ApiError),
    #[error("it waits for its turn to be rendered")]
    Busy,
}

impl RenderError {
    /// `what` could not be read from the member.
    pub fn of_member(chart: &CompiledChart, what: impl std::fmt::Display, error: ApiError) -> Self {
        if error.suggests_outage() {
            return Self::Outage(error);
        }
        Self::Unavailable(format!("{}: {what}: {error}", chart.source))
    }

    pub(super) fn of_lookup(chart: &CompiledChart, lookup: &Lookup, error: ApiError) -> Self {
        // The name that was looked up can come from the values.
        match error.code().filter(|_| chart.secrets().next().is_some() && !error.suggests_outage()) {
            Some(code) => {
                Self::Unavailable(format!("{}: its lookup of a {} gets HTTP {code}", chart.source, lookup.kind()))
            }
            None => Self::of_member(chart, format_args!("its lookup of {lookup} fails"), error),
        }
    }
}

/// What a chart is told when there is no cluster. Helm's defaults stand in for what is not given.
#[derive(Default)]
pub struct Offline {
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
}

pub(super) struct Run<'a> {
    pub tools: &'a Tools,
    pub chart: &'a Arc<CompiledChart>,
    pub values: &'a Value,
    pub is_install: bool,
}

impl CompiledChart {
    /// Renders a first install with no cluster, so that `lookup` finds nothing.
    pub async fn render_offline(
        self: &Arc<Self>,
        tools: &Tools,
        values: &Value,
        cluster: &Offline,
        earlier: &[Arc<RenderedObject>],
    ) -> Result<Rendered, RenderError> {
        let run = Run { tools, chart: self, values, is_install: true };
        let mut flags = Vec::from_iter(cluster.kube_version.iter().map(|it| format!("--kube-version={it}")));
        let defined = earlier.iter().flat_map(|object| kinds_defined_by(object.desired.body()));
        let defined = defined.flat_map(|it| [format!("{}/{}", it.api_version, it.kind), it.api_version]);
        flags.extend(cluster.api_versions.iter().cloned().chain(defined).map(|it| format!("--api-versions={it}")));
        let printed = async { run.template(&tools.folder(Tool::Helm).await?, &flags, None).await }.await;
        run.parse(printed, false).await
    }
}

impl Run<'_> {
    /// Also returns the lookups, if none of them found anything.
    pub async fn in_member(
        &self,
        member: &Client,
        version: &Value,
        apis: &ApiSet,
    ) -> Result<(Rendered, Option<Vec<Lookup>>), RenderError> {
        let (printed, lookups) = match self.against_stand_in(member, version, apis).await {
            Ok((printed, lookups)) => (printed, lookups),
            Err(error) => (Err(error), Lookups::default()),
        };
        if let Some((lookup, error)) = lookups.failure {
            return Err(RenderError::of_lookup(self.chart, &lookup, error));
        }
        let lacks_kind =
            matches!(&printed, Err(ToolError::Failed(it)) if it.contains("unable to build kubernetes objects"));
        match self.parse(printed, lookups.found_secret).await {
            Err(RenderError::Failed(why)) if lacks_kind || !lookups.all.is_empty() => {
                Err(RenderError::Unavailable(why))
            }
            parsed => Ok((parsed?, (!lookups.found_any).then_some(lookups.all))),
        }
    }

    async fn against_stand_in(
        &self,
        member: &Client,
        version: &Value,
        apis: &ApiSet,
    ) -> Result<(Result<Vec<u8>, ToolError>, Lookups), ToolError> {
        let folder = self.tools.folder(Tool::Helm).await?;
        let stand_in = StandIn::bind(member, version, apis).await.map_err(unrunnable)?;
        let url = stand_in.url().map_err(unrunnable)?;
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "member",
            "clusters": [{"name": "member", "cluster": {"server": url}}],
            "contexts": [{"name": "member", "context": {"cluster": "member"}}],
        });
        tokio::fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string()).await.map_err(unrunnable)?;
        let flags = [
            "--kubeconfig=kubeconfig",
            "--dry-run=server",
            "--disable-openapi-validation",
            // Or an install would stop at an object that exists.
            "--take-ownership",
            "--qps=1000",
            "--burst-limit=1000",
        ];
        let port = stand_in.port().map_err(unrunnable)?;
        let (printed, lookups) = stand_in.during(self.template(&folder, &flags.map(Into::into), Some(port))).await;
        let printed = printed.unwrap_or_else(|| Err(unrunnable(io::Error::other("its API server has stopped"))));
        // The address differs in each run, and would make each failure a new status.
        let steady =
            |error| if let ToolError::Failed(it) = error { ToolError::Failed(it.replace(&url, "")) } else { error };
        Ok((printed.map_err(steady), lookups))
    }

    async fn template(&self, folder: &Folder<'_>, flags: &[String], port: Option<u16>) -> Result<Vec<u8>, ToolError> {
        let CompiledChart { chart, options, .. } = &**self.chart;
        tokio::fs::write(folder.path().join("chart.tgz"), &chart.archive).await.map_err(unrunnable)?;
        let release = &options.release;
        let mut args = vec!["template", &release.name, "chart.tgz", "--namespace", &release.namespace];
        args.extend(["--values=-", "--skip-tests"].into_iter().chain(flags.iter().map(String::as_str)));
        let optional = [
            ("--is-upgrade", !self.is_install),
            ("--include-crds", options.crds != CrdPolicy::Skip),
            ("--no-hooks", options.hooks == HookPolicy::Skip),
            ("--skip-schema-validation", chart.open_schema.is_some()),
        ];
        args.extend(optional.into_iter().filter_map(|(flag, is_on)| is_on.then_some(flag)));
        let input = json_that_is_yaml(self.values);
        self.tools.run(Job { tool: Tool::Helm, folder, args: &args, input: input.as_bytes(), port }).await
    }

    async fn parse(&self, printed: Result<Vec<u8>, ToolError>, has_read_secret: bool) -> Result<Rendered, RenderError> {
        let chart = self.chart.clone();
        let source = &self.chart.source;
        let is_confidential = has_read_secret || chart.secrets().next().is_some();
        let printed = printed.map_err(|error| match error {
            ToolError::Failed(printed) if printed.contains("unknown flag") || printed.contains("strconv.ParseBool") => {
                RenderError::Unavailable(format!("{source}: this helm is too old; it needs Helm 4"))
            }
            ToolError::Failed(printed) => {
                RenderError::Failed(format!("{source}: {}", errors::message(&printed, is_confidential)))
            }
            error if error.is_transient() => RenderError::Unavailable(format!("{source}: {error}")),
            error => RenderError::Failed(format!("{source}: {error}")),
        })?;
        let build = move || chart.builder.parse(printed, is_confidential).map(|items| chart.builder.build(items));
        BLOCKING.run(build).await.map_err(|fault| RenderError::Failed(format!("{source}: {fault}")))
    }
}

fn unrunnable(error: io::Error) -> ToolError {
    ToolError::Unrunnable(Tool::Helm, error.to_string())
}
