//! Whether Cluster API's own controller would also act on the sets that we serve, or refuse our writes to them.

use k8s_openapi::api::{admissionregistration::v1::ValidatingWebhookConfiguration, apps::v1::Deployment};
use serde_json::Value;

use super::context::DoctorContext;
use crate::{
    api::{Kind, Object, capi},
    controllers::Controller,
    registration::stored_entries,
    rules::selector::Selector,
    runtime::{ApiError, WatchSpec},
    view::{
        finding::{Finding, Level},
        wording::{counted, some_of},
    },
};

/// The first release in which a set's pause annotation stops all work on it.
const HONOURS_PAUSE: (u32, u32) = (1, 9);

/// Cluster API's core manager.
struct Manager {
    version: Option<(u32, u32)>,
    serves_sets: bool,
}

impl Manager {
    /// `None` if it is scaled to zero.
    fn of(deployment: &Object) -> Option<Self> {
        let spec = deployment.spec::<Value>().ok().filter(|spec| spec["replicas"] != 0)?;
        let containers = spec["template"]["spec"]["containers"].as_array()?;
        let container = containers.iter().find(|it| it["name"] == "manager").or(containers.first())?;
        let tag = container["image"].as_str().and_then(|image| image.split('@').next()?.rsplit_once(':'));
        let version = tag.and_then(|(_, tag)| {
            let mut numbers = tag.trim_start_matches('v').split('.').map(str::parse);
            Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
        });
        Some(Self { version, serves_sets: !container["args"].to_string().contains("ClusterResourceSet=false") })
    }
}

pub async fn check(context: &DoctorContext<'_>) -> Result<Finding, ApiError> {
    let hub = context.hub;
    if !context.runs(Controller::ResourceSets) {
        return Ok(Level::Note.says("this installation serves no ClusterResourceSets"));
    }
    let sets = context.list(&capi::RESOURCE_SET).await?;
    let ours: Vec<_> =
        sets.iter().map(|set| &set.metadata).filter(|it| context.sets.manages(it) && !it.is_deleting()).collect();
    let unannotated = ours.iter().filter(|set| !set.annotations.contains_key(capi::PAUSED));
    let unannotated: Vec<_> = unannotated.map(|set| set.key().to_string()).collect();
    let labels = Selector::with_label("cluster.x-k8s.io/provider", "cluster-api");
    let managers = hub.list(&WatchSpec { labels, ..WatchSpec::all(Kind::of::<Deployment>()) }).await?;
    let Some(manager) = managers.iter().find_map(Manager::of) else {
        return Ok(Level::Fine.says("no Deployment of its manager is running"));
    };
    if manager.serves_sets {
        return Ok(assess_conflict(manager.version, ours.len(), &unannotated, &context.logs()));
    }
    let configurations = hub.list(&WatchSpec::all(Kind::of::<ValidatingWebhookConfiguration>())).await?;
    let refusing = configurations.iter().flat_map(|configuration| {
        let names = stored_entries(configuration).into_iter().filter_map(|it| Some(it["name"].as_str()?.to_owned()));
        let names = names.filter(|name| name.ends_with(capi::RESOURCE_SET.group));
        names.map(|name| {
            let step = format!("remove that entry from {}, again after each upgrade", configuration.metadata.name);
            Level::Problem.says(format!("its webhook {name} then refuses every write")).next(step)
        })
    });
    Ok(Level::Fine.says("its ClusterResourceSet feature gate is off").because(refusing))
}

/// Whether a manager of this version, with its set controller on, would also apply hubtender's sets. `ours` counts
/// those, and `unannotated` names the ones that lack the handover annotation.
fn assess_conflict(version: Option<(u32, u32)>, ours: usize, unannotated: &[String], logs: &str) -> Finding {
    match version {
        Some((major, minor)) if (major, minor) < HONOURS_PAUSE => {
            let level = if ours == 0 { Level::Warning } else { Level::Problem };
            let conflict =
                format!("{major}.{minor} ignores the handover annotation, and would apply hubtender's sets too");
            level.says(conflict).next("upgrade it to 1.9 or later, or turn its ClusterResourceSet feature gate off")
        }
        _ if !unannotated.is_empty() => {
            let conflict =
                format!("it also applies {}, which the handover annotation is not on yet", some_of(unannotated, 4));
            Level::Problem.says(conflict).next(format!("see why hubtender has not added it: {logs}"))
        }
        Some((major, minor)) => {
            Level::Fine.says(format!("{major}.{minor} leaves alone the {} that hubtender serves", counted(ours, "set")))
        }
        None => {
            Level::Warning.says("its image's tag gives no version, and before 1.9 it ignores the handover annotation")
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_version_comes_from_the_images_tag() {
        let version = |image| {
            let deployment = json!({"spec": {"template": {"spec": {"containers": [{"image": image}]}}}});
            Manager::of(&serde_json::from_value(deployment).unwrap()).unwrap().version
        };
        assert_eq!(version("example.org:5000/manager:v1.12.3@sha256:1.2"), Some((1, 12)));
        assert_eq!(version("example.org:5000/manager"), None);
    }

    #[test]
    fn a_set_without_the_annotation_is_a_conflict_in_any_version() {
        let finding = assess_conflict(Some((1, 13)), 2, &["a/b".into()], "");
        assert!(finding.level == Level::Problem && finding.message.contains("a/b"));
    }
}
