//! A revision: what a Delivery's sources held at one time, parsed, and named by its content.
//!
//! The name covers only what a member would see, so comments, layout, the names of sources and a commit that changes
//! no object make no new revision. [`stored_form`] has the format.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use serde_json::{Value, json};
use smol_str::SmolStr;

use super::{
    inventory::ObjectId,
    stored_form::{self, StoredForm},
    versions,
};
use crate::{
    api::{
        delivery::{DeliverySourceKind, KEEP, SUSPEND, SourceVersion},
        source::SourceName,
    },
    rules::{
        delivery::gzip::pack,
        expression::{Compiler, Spent},
        hash::sha256_hex,
        helm::options::VARIABLES,
    },
    runtime::blocking::BLOCKING,
    sources::{
        self, CHART_KEY, CompiledObject, Customization, Customized, Inputs, ParsedSource, Provenance, RenderedObject,
        SourcesError, StoredCustomization, Values, helm::CompiledChart,
    },
};

const NAME_LENGTH: usize = 12;

/// A revision with its templates compiled, shared by all members that have it.
pub struct Revision {
    pub name: String,
    pub default_namespace: Option<String>,
    /// Whether any manifest may have the `keep` or the `suspend` annotation.
    pub protects: bool,
    /// The warnings about hooks in its sources. They are not stored.
    pub hooks: Vec<String>,
    /// The versions that its sources had when they were read. A revision that has been decoded has them in its notes.
    pub versions: Vec<SourceVersion>,
    /// What its fetched sources had resolved to.
    pub fetched: Vec<Provenance>,
    /// Each with the number of other objects that come before it.
    pub charts: Vec<(usize, Arc<CompiledChart>)>,
    pub customization: Arc<Customization>,
    parts: Vec<CompiledObject>,
    /// The names of its objects. `None` if a template or a chart can make up others.
    names: Option<HashSet<SmolStr>>,
}

/// What a prune needs to know about one object's manifest in one revision.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ManifestFacts {
    /// The member does not get it now, but may have with other labels: it is omitted, or is a template with another name.
    pub is_renamed: bool,
    /// An override omits this very object.
    pub is_omitted: bool,
    /// `None` if its template cannot be rendered.
    pub digest: Option<String>,
    pub keeps: bool,
    pub suspends: bool,
    pub is_confidential: bool,
    /// A chart has rendered it, so another render may not give the same digest.
    pub is_from_chart: bool,
}

impl ManifestFacts {
    pub fn of(item: &RenderedObject) -> Self {
        Self {
            is_renamed: false,
            is_omitted: false,
            digest: Some(item.digest.clone()),
            keeps: item.is_kept(),
            suspends: item.is_suspended(),
            is_confidential: item.origin.is_confidential(),
            is_from_chart: item.origin.in_chart.is_some(),
        }
    }
}

impl Revision {
    /// The revision that a Delivery's sources make now, and its stored form. See [`sources::load_all`].
    pub async fn load(inputs: Inputs<'_>) -> Result<(Self, Vec<u8>), SourcesError> {
        let default_namespace = inputs.spec.default_namespace.clone();
        let customization = sources::load_customization(inputs.reader, inputs.spec).await?;
        let sources = sources::load_all(inputs).await?;
        BLOCKING
            .run(move || Self::build(&sources, default_namespace, customization))
            .await
            .map_err(SourcesError::Unusable)
    }

    /// Makes a revision of all of a Delivery's sources, in order. Also returns its stored form. It can block.
    pub fn build(
        sources: &[ParsedSource],
        default_namespace: Option<String>,
        customization: StoredCustomization,
    ) -> Result<(Self, Vec<u8>), String> {
        ParsedSource::check_together(sources)?;
        let text = stored_form::text_of(sources, default_namespace, customization)?;
        let hooks = sources.iter().flat_map(|source| source.hooks.clone()).collect();
        let versions = versions::of_sources(sources);
        Ok((Self { hooks, versions, ..Self::from_text(&text, Compiler::new(&VARIABLES))? }, pack(text.as_bytes())))
    }

    /// Reads the stored form, and checks that it is the revision called `name`.
    pub fn decode(name: &str, stored: &[u8]) -> Result<Self, String> {
        let revision = Self::from_text(&stored_form::unpack(stored)?, Compiler::new(&VARIABLES).unlimited())?;
        if revision.name == name { Ok(revision) } else { Err("its content does not match its name".into()) }
    }

    fn from_text(text: &str, mut compiler: Compiler<'_>) -> Result<Self, String> {
        let mut form = StoredForm::read(text)?;
        let StoredForm { default_namespace, fetched, customization, .. } = form.clone();
        let customization = Arc::new(Customization::compile(&mut compiler, customization)?);
        let (mut parts, mut charts) = (Vec::new(), Vec::new());
        let mut protects = customization.may_protect;
        let mut hashed = vec![Cow::from(default_namespace.as_deref().unwrap_or_default())];
        if !customization.stored.is_empty() {
            hashed.extend(["customized".into(), json!(customization.stored).to_string().into()]);
        }
        while let Some((origin, line)) = form.next_part()? {
            let malformed = |_| format!("{origin}: it is malformed or too deep");
            if origin.key == CHART_KEY {
                let chart = CompiledChart::compile(
                    &mut compiler,
                    serde_json::from_str(line).map_err(malformed)?,
                    &origin,
                    &customization,
                )?;
                protects |= chart.traits.may_protect;
                hashed.extend(["chart".into(), chart.inputs.clone().into()]);
                charts.push((parts.len(), Arc::new(chart)));
                continue;
            }
            let object = serde_json::from_str(line).map_err(malformed)?;
            protects |= may_protect(&object);
            hashed.extend(
                [if origin.template && line.contains("${") { "template" } else { "fixed" }, line].map(Cow::from),
            );
            let part =
                CompiledObject::compile(&mut compiler, object, line, origin).map_err(|faults| faults.join("; "))?;
            parts.push(if customization.secrets().next().is_some() { part.with_secret_values() } else { part });
        }
        let mut with_values =
            customization.stored.overrides.iter().filter_map(|it| it.chart_values.as_object()).flatten();
        if let Some((name, _)) = with_values.find(|(name, _)| charts.iter().all(|(_, it)| it.source.name != **name)) {
            return Err(format!("spec.overrides has chartValues for the source {name}, which holds no chart"));
        }
        let mut releases = HashSet::new();
        if let Some((_, chart)) = charts.iter().find(|(_, chart)| !releases.insert(&chart.options.release)) {
            return Err(format!("{}: another source makes the release {} too", chart.source, chart.options.release));
        }
        let name = sha256_hex(hashed.iter().map(|part| part.as_bytes()))[..NAME_LENGTH].into();
        Ok(Self {
            name,
            names: parts.iter().map(certain_name).collect::<Option<_>>().filter(|_| charts.is_empty()),
            default_namespace,
            protects,
            hooks: Vec::new(),
            versions: Vec::new(),
            fetched,
            charts,
            customization,
            parts,
        })
    }

    /// The names of the Secrets that its objects and its values came from.
    pub fn secret_sources(&self) -> BTreeSet<String> {
        let sources = self.parts.iter().map(|part| &part.origin().source);
        let secrets = sources.filter(|source| source.kind == DeliverySourceKind::Secret).map(|source| &source.name);
        let of_charts = self.charts.iter().flat_map(|(_, chart)| chart.secrets());
        secrets.chain(of_charts).chain(self.customization.secrets()).cloned().collect()
    }

    /// The sources after the chart at `index` of [`Self::charts`].
    pub fn sources_after(&self, index: usize) -> Vec<SourceName> {
        let plain = self.parts.iter().skip(self.charts.get(index).map_or(usize::MAX, |(position, _)| *position));
        let charts = self.charts.iter().skip(index + 1).map(|(_, chart)| &chart.source);
        let mut all: Vec<_> = plain.map(|part| &part.origin().source).chain(charts).collect();
        all.dedup();
        all.into_iter().cloned().collect()
    }

    /// Whether its templates read more of `cluster` than the metadata, which is the same in every version.
    pub fn reads_cluster_body(&self) -> bool {
        let of_objects = self.parts.iter().filter_map(|part| match part {
            CompiledObject::Template { template, .. } => Some(template),
            CompiledObject::Fixed(_) => None,
        });
        let of_values = self.charts.iter().flat_map(|(_, chart)| chart.templates());
        of_objects
            .chain(of_values)
            .chain(self.customization.templates())
            .any(|template| template.reads_beyond_metadata("cluster"))
    }

    /// The objects, if they are the same for every member.
    pub fn fixed(&self) -> Option<Vec<Arc<RenderedObject>>> {
        (self.charts.is_empty() && !self.customization.changes_objects()).then_some(())?;
        self.parts
            .iter()
            .map(|part| if let CompiledObject::Fixed(item) = part { Some(item.clone()) } else { None })
            .collect()
    }

    /// One member's objects, other than those of charts and before any patch: all of them, or the first fault.
    pub fn render(&self, values: &Values) -> Result<Vec<Arc<RenderedObject>>, String> {
        let mut spent = Spent::default();
        let values = self.customization.values_for(values);
        self.parts.iter().map(|part| part.render(&values, &mut spent)).collect()
    }

    /// The facts of a rendered `item`, which is the object `id`, once the member's patches and omissions are applied.
    pub fn facts_of(&self, item: &Arc<RenderedObject>, id: &ObjectId, values: Option<&Values>) -> ManifestFacts {
        let unpatched = ManifestFacts::of(item);
        if !self.customization.changes_objects() {
            return unpatched;
        }
        match values.and_then(|values| self.customization.for_member(values).apply(item, &id.namespace).ok()) {
            Some(Customized { item, is_omitted }) => {
                ManifestFacts { is_renamed: is_omitted, is_omitted, ..ManifestFacts::of(&item) }
            }
            None => {
                ManifestFacts { digest: None, keeps: unpatched.keeps || self.customization.may_protect, ..unpatched }
            }
        }
    }

    /// Whether any member could get an object with one of these names. It is quick, and renders nothing.
    pub fn may_name(&self, names: &HashSet<&str>) -> bool {
        self.names.as_ref().is_none_or(|own| names.iter().any(|name| own.contains(*name)))
    }

    /// The manifests that a member would get for `ids`, or may have got under other values. Charts are left out.
    ///
    /// If a template cannot be rendered, any object that it could be counts, and has any protection that it could have.
    pub fn manifests_of(&self, ids: &[ObjectId], values: Option<&Values>) -> HashMap<ObjectId, ManifestFacts> {
        let all: HashSet<&ObjectId> = ids.iter().collect();
        let mut certain = HashMap::new();
        let mut possible: HashMap<ObjectId, ManifestFacts> = HashMap::new();
        let mut spent = Spent::default();
        let variables = values.map(|values| self.customization.values_for(values));
        for part in &self.parts {
            let item = match (part, variables.as_deref()) {
                (CompiledObject::Fixed(item), _) => Some(item.clone()),
                (_, values) => values.and_then(|values| part.render(values, &mut spent).ok()),
            };
            let is_confidential = part.origin().is_confidential();
            let unrendered = || ManifestFacts { keeps: self.protects, is_confidential, ..ManifestFacts::default() };
            let facts = item.as_deref().map_or_else(unrendered, ManifestFacts::of);
            if let CompiledObject::Template { kind, name, .. } = part {
                for id in ids.iter().filter(|id| *kind == id.kind && may_render_as(name, &id.name)) {
                    // With a fixed name, it is its namespace that would have had to be another.
                    let merged = possible
                        .entry(id.clone())
                        .or_insert(ManifestFacts { is_renamed: true, ..ManifestFacts::default() });
                    merged.is_renamed &= item.is_some();
                    merged.keeps |= facts.keeps || item.as_ref().is_some_and(|it| self.facts_of(it, id, values).keeps);
                    merged.is_confidential |= facts.is_confidential;
                }
            }
            let Some(item) = item else { continue };
            let id = |namespaced| ObjectId::of(&item.desired, namespaced, self.default_namespace.as_deref());
            let named = [id(true), id(false)].into_iter().filter(|id| all.contains(id));
            certain.extend(named.map(|id| (id.clone(), self.facts_of(&item, &id, values))));
        }
        possible.extend(certain);
        possible
    }
}

/// Whether a name, which may have expressions, could come out as `name`.
fn may_render_as(template: &str, name: &str) -> bool {
    match template.split_once("${").zip(template.rsplit_once('}')) {
        Some(((start, _), (_, end))) => name.starts_with(start) && name.ends_with(end),
        None => template == name,
    }
}

/// An expression may stand for an annotation's value, for all annotations, or for all of the metadata.
fn may_protect(manifest: &Value) -> bool {
    let annotations = &manifest["metadata"]["annotations"];
    [&manifest["metadata"], annotations, &annotations[KEEP], &annotations[SUSPEND]].into_iter().any(Value::is_string)
}

/// The name that an object has in every member.
fn certain_name(part: &CompiledObject) -> Option<SmolStr> {
    match part {
        CompiledObject::Fixed(item) => Some((&item.desired.key.name).into()),
        CompiledObject::Template { name, .. } => (!name.is_empty() && !name.contains("${")).then(|| name.into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::{Metadata, delivery::DeliverySource};
    use crate::rules::source::SECRET_TYPE;

    fn read(kind: DeliverySourceKind, text: &str) -> Result<ParsedSource, Vec<String>> {
        let object = json!({"type": SECRET_TYPE, if kind == DeliverySourceKind::Secret { "stringData" } else { "data" }: {"a": text}});
        ParsedSource::read(&DeliverySource { kind, name: "src".into(), template: true, ..Default::default() }, &object)
    }

    fn map(value: &str) -> String {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: one\ndata:\n  value: {value}\n")
    }

    fn build(kind: DeliverySourceKind, text: &str) -> (Revision, Vec<u8>) {
        Revision::build(&[read(kind, text).unwrap()], None, StoredCustomization::default()).unwrap()
    }

    fn values() -> Values {
        let member = Metadata { name: "edge".into(), ..Metadata::default() };
        Values::new(&member, &json!({"a/b": "eu"}), Some(json!({"metadata": {"uid": "1"}})))
    }

    #[test]
    fn the_name_is_stable_and_follows_only_the_objects() {
        let name = |text: &str| build(DeliverySourceKind::ConfigMap, text).0.name;
        let canonical = r#"{"apiVersion":"v1","data":{"value":"x"},"kind":"ConfigMap","metadata":{"name":"one"}}"#;
        assert_eq!(name(&map("x")), sha256_hex(["", "fixed", canonical])[..12]);
        assert_eq!(name(&map("x")), name(&format!("# a comment\n{}", map("'x'"))));
        assert_ne!(name(&map("x")), name(&map("z")));
    }

    #[test]
    fn a_templated_name_may_be_any() {
        let may_name = |text: &str, name| build(DeliverySourceKind::ConfigMap, text).0.may_name(&["x", name].into());
        for fixed_name in [map("a"), map("${member.metadata.name}")] {
            assert!(may_name(&fixed_name, "one") && !may_name(&fixed_name, "two"));
        }
        assert!(may_name(&map("a").replace("one", "${member.metadata.name}"), "two"));
    }

    #[test]
    fn a_key_that_is_empty_or_not_text_makes_the_source_incomplete() {
        let source = DeliverySource {
            kind: DeliverySourceKind::ConfigMap,
            name: "src".into(),
            template: false,
            ..Default::default()
        };
        let gap = |object| ParsedSource::read(&source, &object).unwrap().incomplete;
        assert_eq!(gap(json!({"data": {"a": map("x")}})), None);
        assert!(gap(json!({"data": {"a": map("x"), "b": "---\n"}})).unwrap().contains("key \"b\" holds no object"));
        assert!(gap(json!({"data": {"a": map("x")}, "binaryData": {"b": "//4="}})).unwrap().contains("binaryData"));
    }

    #[test]
    fn the_stored_form_reads_back_only_under_its_own_name() {
        let (revision, stored) = build(DeliverySourceKind::ConfigMap, &map("${member.metadata.name}"));
        let items = Revision::decode(&revision.name, &stored).unwrap().render(&values()).unwrap();
        assert_eq!(items[0].desired.body()["data"]["value"], "edge");
        assert!(Revision::decode("another", &stored).err().unwrap().contains("does not match"));
    }

    #[test]
    fn a_name_may_be_an_expression_with_a_slash_in_it() {
        let text = map("x").replace("one", "${member.metadata.labels['a/b']}");
        assert_eq!(build(DeliverySourceKind::ConfigMap, &text).0.render(&values()).unwrap()[0].desired.key.name, "eu");
    }

    #[test]
    fn a_template_protects_what_it_may_have_named_earlier_but_does_not_want_it() {
        let name = "zone-${member.metadata.labels['a/b']}\n  annotations: {hubtender.dev/keep: 'true'}";
        let (revision, _) = build(DeliverySourceKind::ConfigMap, &map("x").replace("one", name));
        let id = |name: &str| ObjectId { kind: "ConfigMap".into(), name: name.into(), ..ObjectId::default() };
        let ids = ["zone-eu", "zone-us", "other"].map(id);
        let found = revision.manifests_of(&ids, Some(&values()));
        assert_eq!(ids.each_ref().map(|id| found.get(id).map(|facts| facts.keeps)), [Some(true), Some(true), None]);
        assert!(!found[&ids[0]].is_renamed && found[&ids[1]].is_renamed);
    }

    #[test]
    fn the_objects_of_a_revision_share_one_budget() {
        let large = format!("${{'x'{}}}", ".replace('x', 'xxxxxxxxxxxxxxxx')".repeat(5));
        let text = format!("{}---\n", map(&large)).repeat(100);
        let fault = build(DeliverySourceKind::Secret, &text).0.render(&values()).err().unwrap();
        assert!(fault.contains("together the templates are over the limit of"), "{fault}");
    }

    #[test]
    fn many_objects_may_each_match_a_pattern() {
        let text = format!("{}---\n", map(r"${member.metadata.name.matches(r'^[\w.-]{1,63}$')}")).repeat(25);
        assert_eq!(build(DeliverySourceKind::ConfigMap, &text).0.render(&values()).unwrap().len(), 25);
    }

    #[test]
    fn a_stored_form_opens_with_more_expressions_than_a_new_one_may_have() {
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": "${1}".repeat(100_001)}});
        let origin = read(DeliverySourceKind::ConfigMap, &map("x")).unwrap().lines.remove(0).0;
        let text = format!("{}\n{}\n{object}", json!({"format": 1, "defaultNamespace": null}), json!(origin));
        assert!(Revision::from_text(&text, Compiler::new(&VARIABLES)).err().unwrap().contains("100000 expressions"));
        let name = &sha256_hex(["", "template", &object.to_string()])[..NAME_LENGTH];
        assert_eq!(Revision::decode(name, &pack(text.as_bytes())).unwrap().parts.len(), 1);
    }

    #[test]
    fn a_stored_form_that_is_too_large_once_parsed_is_refused() {
        let stored = pack(format!("{{}}\n[{}0]", r#"{"":0},"#.repeat(700_000)).as_bytes());
        assert!(Revision::decode("any", &stored).err().unwrap().contains("384 MiB once parsed"));
    }

    #[test]
    fn a_fault_quotes_the_expression_unless_it_is_in_a_secret() {
        let fault = |kind| build(kind, &map("${cluster.metadata.uid + 'hunter2'}")).0.render(&values()).err().unwrap();
        let open = fault(DeliverySourceKind::ConfigMap);
        assert!(open.starts_with("ConfigMap one: data.value: ${cluster"), "{open}");
        assert!(open.ends_with("(from ConfigMap src, key \"a\", line 1)"), "{open}");
        let withheld = [
            fault(DeliverySourceKind::Secret),
            read(DeliverySourceKind::Secret, &map("${hunter2}")).err().unwrap().concat(),
        ];
        assert!(withheld.iter().all(|text| text.contains("data.value") && !text.contains("hunter2")), "{withheld:?}");
    }
}
