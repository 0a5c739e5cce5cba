//! Applies a list of objects to one cluster, and returns a result for each. A refused object does not stop the others.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{
    Desired,
    allocation::{self, Allocated},
    converge::converge,
    order,
    takeover::EarlierWriter,
    unknown_fields,
};
use crate::{
    api::Kind,
    runtime::{ApiError, Backoff, Client, Warnings},
};

const CRD_WAIT: Duration = Duration::from_secs(15);
const CRD_POLL: Backoff = Backoff { first: Duration::from_millis(25), cap: Duration::from_secs(1) };

#[derive(Clone, Copy, Debug)]
pub enum Mode {
    /// Create what is absent, and leave what exists.
    CreateMissing,
    /// Set the fields that the manifest names, and remove those that only an earlier manifest named.
    Converge,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApplyError {
    #[error("the kind is namespaced, so metadata.namespace must be set")]
    NoNamespace,
    #[error(transparent)]
    Allocated(Allocated),
    #[error(transparent)]
    Api(#[from] ApiError),
}

/// The state of one call of [`in_waves`].
struct Batch<'a> {
    client: &'a Client,
    /// Kinds whose CRD this batch applied, and until when to wait for each.
    new_kinds: HashMap<(&'a str, &'a str), Instant>,
}

/// Applies `objects` as the client's field manager, and returns a result for each, in the order given. That of an
/// object that was written has the fields which the cluster dropped.
pub async fn apply_all(
    client: &Client,
    objects: &[&Desired],
    mode: Mode,
    earlier: EarlierWriter,
) -> Vec<Result<Vec<String>, ApplyError>> {
    let write = |index: usize, kind: Arc<Kind>| async move {
        let object = objects[index];
        if kind.namespaced && object.key.namespace.is_empty() {
            return Ok(Err(ApplyError::NoNamespace));
        }
        let body = &object.body_for(&kind);
        let warnings = Warnings::default();
        let noting = &client.noting(&warnings);
        let written = match mode {
            Mode::CreateMissing => create_missing(noting, &kind, object, earlier).await.map(|()| None),
            Mode::Converge => {
                converge::<Value>(noting, &kind, &object.key, body, earlier.or_an_installer()).await.map(Some)
            }
        };
        let error = match written {
            Ok(None) => return Ok(Ok(warnings.unknown_fields())),
            Ok(Some(stored)) => {
                return unknown_fields::of_write(client, (&kind, &object.key), body, &stored, &warnings).await.map(Ok);
            }
            Err(error) => error,
        };
        let allocated = allocation::explain(client, &object.key, body, &error).await.ok_or(error)?;
        Ok(Err(ApplyError::Allocated(allocated)))
    };
    in_waves(client, objects, write).await.into_iter().map(Result::flatten).collect()
}

/// Calls `write` with each object's position and kind, in a safe order. Returns the results in the order given.
pub async fn in_waves<T, F>(
    client: &Client,
    objects: &[&Desired],
    write: impl Fn(usize, Arc<Kind>) -> F,
) -> Vec<Result<T, ApplyError>>
where
    F: Future<Output = Result<T, ApiError>>,
{
    let mut batch = Batch { client, new_kinds: HashMap::new() };
    let mut results: Vec<Option<Result<T, ApplyError>>> = objects.iter().map(|_| None).collect();
    let mut outage: Option<ApiError> = None;
    for wave in order::waves(objects) {
        if outage.is_none() {
            let kinds = batch.discover(wave.iter().map(|&index| objects[index]).collect()).await;
            let batch = &batch;
            let kinds = &kinds;
            let write = &write;
            let apply = |index: usize| async move {
                (index, batch.apply(objects[index], kinds, |kind| write(index, kind)).await)
            };
            let mut applying = stream::iter(wave.clone()).map(apply).buffer_unordered(client.calls_at_once());
            while let Some((index, result)) = applying.next().await {
                // With the connection gone, each remaining object would wait out its own deadline.
                if let Err(ApplyError::Api(error @ ApiError::Transport(_))) = results[index].insert(result) {
                    outage = Some(error.clone());
                    break;
                }
            }
        }
        for index in wave {
            if let Some(error) = outage.as_ref().filter(|_| results[index].is_none()) {
                results[index] = Some(Err(error.clone().into()));
            } else if let (Some(Ok(_)), Some(defined)) = (&results[index], objects[index].defines()) {
                batch.new_kinds.insert(defined, Instant::now() + CRD_WAIT);
            }
        }
    }
    results.into_iter().flatten().collect()
}

type Kinds<'a> = HashMap<(&'a str, &'a str), Result<Arc<Kind>, ApiError>>;

impl<'a> Batch<'a> {
    async fn discover(&self, objects: Vec<&'a Desired>) -> Kinds<'a> {
        let mut kinds = Kinds::new();
        for object in objects {
            let name = (object.api_version.as_str(), object.kind.as_str());
            if let Entry::Vacant(unknown) = kinds.entry(name) {
                unknown.insert(self.once_served(object, || self.client.discover_shared(name.0, name.1)).await);
            }
        }
        kinds
    }

    /// Repeats a call for as long as it fails only because a CRD of this batch is not served yet.
    async fn once_served<T, F>(&self, object: &Desired, call: impl Fn() -> F) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        let until = self.new_kinds.get(&(object.group(), object.kind.as_str())).copied();
        let mut attempts = 0;
        loop {
            match call().await {
                Err(error) if error.is_unknown_kind() && until.is_some_and(|until| Instant::now() < until) => {}
                result => return result,
            }
            sleep(CRD_POLL.delay(attempts)).await;
            attempts += 1;
        }
    }

    async fn apply<T, F>(
        &self,
        object: &Desired,
        kinds: &Kinds<'_>,
        write: impl Fn(Arc<Kind>) -> F,
    ) -> Result<T, ApplyError>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        let kind = &kinds[&(object.api_version.as_str(), object.kind.as_str())].clone()?;
        self.once_served(object, || write(kind.clone())).await.map_err(|error| {
            if error.is_unknown_kind() {
                self.client.forget_kind(kind);
            }
            if object.confidential { error.without_values() } else { error }.into()
        })
    }
}

async fn create_missing(
    client: &Client,
    kind: &Kind,
    object: &Desired,
    earlier: EarlierWriter,
) -> Result<(), ApiError> {
    let exists = || async { Ok::<_, ApiError>(client.get::<IgnoredAny>(kind, &object.key).await?.is_some()) };
    if earlier != EarlierWriter::None && exists().await? {
        return Ok(());
    }
    match client.create::<IgnoredAny>(kind, &object.key.namespace, &object.body_for(kind)).await {
        Ok(_) => Ok(()),
        Err(error) if error.is_name_taken() => Ok(()),
        // The API server validates before it checks whether the name is taken. So creating a Service that exists can
        // fail with its own IP "already allocated".
        Err(error) if error.status().is_some() && earlier == EarlierWriter::None && exists().await == Ok(true) => {
            Ok(())
        }
        Err(error) => Err(error),
    }
}
