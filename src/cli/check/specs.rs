//! Validates each spec with the rule that its webhook uses. Where a rule needs other objects, it gets them from the files.

use std::collections::{BTreeMap, HashMap};

use serde::de::DeserializeOwned;

use super::{
    payloads::{Consumer, SourceUse},
    report::{
        Report,
        Severity::{Error, Warning},
    },
    schemas,
};
use crate::{
    api::{
        capi::{RESOURCE_SET, ResourceSetSpec},
        child_sync::{CHILD_SYNC, ChildSyncSpec},
        cleanup_policy::{CLEANUP_POLICY, CleanupPolicySpec},
        delivery::{DELIVERY, DeliverySpec},
        marks,
        member::MEMBER,
        ocm::ADDON,
    },
    rules::{
        addon::label_key,
        cause::Cause,
        child_sync, cleanup, delivery, member,
        resource_set::{SetScope, check_selector},
    },
    view::files::{Document, Files},
};

struct Checker<'a, 'r> {
    files: &'a Files,
    report: &'r mut Report,
    uses: Vec<SourceUse<'a>>,
}

/// Returns each place where a spec lists a source.
pub fn check<'a>(files: &'a Files, scope: &SetScope, report: &mut Report) -> Vec<SourceUse<'a>> {
    let mut checker = Checker { files, report, uses: Vec::new() };
    let mut firsts = HashMap::new();
    for document in &files.documents {
        if let Some(cause) = schemas::misspelled_type(document) {
            checker.report.count(document);
            checker.report.add(Error, document, [cause]);
        } else if document.is(&ADDON) {
            checker.report.count(document);
            checker.report.add(Warning, document, label_key(&document.key.name).err());
        } else if document.is(&RESOURCE_SET) && !scope.manages(&document.metadata()) {
            let fix = format!("label it {}: \"true\", or pass --cluster-resource-sets all", marks::MANAGED);
            checker.report.add_at(Warning, document, None, format!("not checked, as Cluster API serves it; {fix}"));
        } else if document.is(&RESOURCE_SET) || document.group() == MEMBER.group {
            let first = firsts.entry((&document.manifest.kind, &document.key)).or_insert(document);
            checker.report.warn_if_redefined(first, document);
            checker.object(document);
        }
    }
    checker.uses
}

impl<'a> Checker<'a, '_> {
    fn object(&mut self, document: &'a Document) {
        self.report.count(document);
        let faults = schemas::check(document);
        let matches_schema = faults.is_empty();
        self.report.add(Error, document, faults);
        // A spec with an unknown field still decodes, so its other errors are reported in the same run.
        let read = match document.manifest.kind.as_str() {
            kind if kind == RESOURCE_SET.kind => self.with(document, Self::resource_set),
            kind if kind == DELIVERY.kind => self.with(document, Self::delivery),
            kind if kind == MEMBER.kind => self.with(document, |_, _, spec| member::check_spec(&spec)),
            kind if kind == CHILD_SYNC.kind => self.with(document, Self::child_sync),
            kind if kind == CLEANUP_POLICY.kind => self.with(document, Self::cleanup_policy),
            _ => None,
        };
        let unread = || Cause::new("spec", "does not match the resource's schema; see kubectl explain");
        self.report.add(Error, document, read.unwrap_or_else(|| matches_schema.then(unread).into_iter().collect()));
    }

    /// Applies `rule` to the decoded spec. `None` if the spec does not decode.
    fn with<Spec: DeserializeOwned>(
        &mut self,
        document: &'a Document,
        rule: fn(&mut Self, &'a Document, Spec) -> Vec<Cause>,
    ) -> Option<Vec<Cause>> {
        document.spec().map(|spec| rule(self, document, spec))
    }

    fn resource_set(&mut self, by: &'a Document, spec: ResourceSetSpec) -> Vec<Cause> {
        let causes = check_selector(&spec);
        let listed = spec.resources.into_iter().enumerate();
        let at = |index| format!("spec.resources[{index}]");
        self.uses.extend(listed.map(|(index, source)| SourceUse {
            by,
            field: at(index),
            source,
            consumer: Consumer::Set,
        }));
        causes
    }

    fn delivery(&mut self, by: &'a Document, spec: DeliverySpec) -> Vec<Cause> {
        self.uses.extend(spec.sources.iter().enumerate().map(|(index, source)| SourceUse {
            by,
            field: format!("spec.sources[{index}]"),
            source: source.reference(),
            consumer: Consumer::Delivery { template: source.template },
        }));
        let is_relevant = |other: &&Document| !spec.depends_on.is_empty() && other.key.namespace == by.key.namespace;
        let neighbours = self.files.of_kind(DELIVERY).filter(is_relevant);
        let needs = |other: &Document| other.spec::<DeliverySpec>().unwrap_or_default().depends_on;
        let graph: BTreeMap<_, _> =
            neighbours.chain([by]).map(|other| (other.key.name.clone(), needs(other))).collect();
        let absent = spec.depends_on.iter().enumerate().filter(|(_, name)| !graph.contains_key(*name));
        let about = |(index, name)| {
            Cause::new(format!("spec.dependsOn[{index}]"), format!("Delivery {name} is not in these files"))
        };
        self.report.add(Warning, by, absent.map(about));
        let cycle = delivery::check_dependencies(&by.key.name, &graph);
        delivery::Policy::of(spec).err().into_iter().flatten().chain(cycle).collect()
    }

    fn child_sync(&mut self, document: &'a Document, spec: ChildSyncSpec) -> Vec<Cause> {
        let others = self.files.of_kind(CHILD_SYNC).filter_map(|other| Some((other.key.name.clone(), other.spec()?)));
        child_sync::validate(&document.key.name, &spec, &others.collect::<Vec<_>>())
    }

    fn cleanup_policy(&mut self, document: &'a Document, spec: CleanupPolicySpec) -> Vec<Cause> {
        let rule = match cleanup::Rule::compile(&spec, &cleanup::Scopes::default()) {
            Ok(rule) => rule,
            Err(causes) => return causes,
        };
        let warnings = rule.warnings();
        let warnings = warnings.iter().map(|warning| warning.split_once(": ").unwrap_or(("spec", warning)));
        self.report.add(Warning, document, warnings.map(|(field, message)| Cause::new(field, message)));
        Vec::new()
    }
}
