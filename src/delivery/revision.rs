//! A revision: what a Delivery's sources held at one time, parsed, and named by its content.
//!
//! It is stored as gzipped JSON lines: a [`Header`], then for each object its [`Origin`] and the object. The name
//! covers only what a member would see, so comments, layout and the names of sources make no new revision.
//! Everything here is pure, and can block.

use std::{collections::HashSet, fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::inventory::ObjectId;
use crate::{
    api::{
        Metadata,
        capi::{SourceKind, SourceRef},
        condition::shortened,
        delivery::{DeliverySource, KEEP, RECREATE},
    },
    apply::Desired,
    rules::{
        cause::Cause,
        delivery::packed::{pack, unpack, unpack_source},
        expression::{Compiler, Spent, Template},
        footprint,
        hash::sha256_hex,
        manifest::{MAX_PARSED, Manifest, parse_source},
    },
    sources::content_of,
};

const FORMAT: u32 = 1;
const NAME_LENGTH: usize = 12;
/// An inventory must have room for two revisions' objects.
const OBJECT_LIMIT: usize = 5_000;
const SIZE_LIMIT: usize = 64 << 20;
const QUOTED_LIMIT: usize = 256;
const FAULT_LIMIT: usize = 100;
const VARIABLES: [&str; 2] = ["member", "cluster"];
/// These change when a Cluster is moved or restored, which must rewrite nothing.
const HUB_METADATA: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "ownerReferences", "finalizers"];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    format: u32,
    default_namespace: Option<String>,
}

/// Where an object was written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub source: SourceRef,
    pub key: String,
    pub line: usize,
    pub template: bool,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, key {:?}, line {}", self.source, self.key, self.line)
    }
}

/// One object as one member gets it.
pub struct Item {
    pub desired: Desired,
    pub origin: Origin,
    /// Changes with the object's content.
    pub digest: String,
}

impl Item {
    fn new(object: Value, origin: &Origin) -> Result<Arc<Self>, String> {
        let manifest = Manifest::of(object, &origin.key, origin.line)?;
        let desired = Desired::new(manifest, origin.source.kind == SourceKind::Secret);
        let digest = sha256_hex([desired.body().to_string()])[..16].into();
        Ok(Arc::new(Self { desired, origin: origin.clone(), digest }))
    }

    fn asks(&self, annotation: &str) -> bool {
        self.desired.body()["metadata"]["annotations"][annotation] == "true"
    }

    pub fn is_kept(&self) -> bool {
        self.asks(KEEP)
    }

    pub fn may_recreate(&self) -> bool {
        self.asks(RECREATE)
    }
}

enum Part {
    /// Shared by every member.
    Fixed(Arc<Item>),
    Template {
        template: Template,
        origin: Origin,
        kind: String,
        name: String,
    },
}

impl Part {
    fn compile(compiler: &mut Compiler<'_>, object: Value, line: &str, origin: Origin) -> Result<Self, Vec<String>> {
        if !origin.template || !line.contains("${") {
            return Item::new(object, &origin).map(Self::Fixed).map_err(|fault| vec![format!("{origin}: {fault}")]);
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
        if kind.contains("${") || text(&object["apiVersion"]).contains("${") {
            return Err(vec![format!("{origin}: apiVersion and kind cannot hold an expression")]);
        }
        match Template::compile_with(compiler, &object, "") {
            Ok(template) => Ok(Self::Template { template, origin, kind, name }),
            Err(causes) => Err(causes.iter().map(|cause| template_fault(&origin, &kind, &name, cause)).collect()),
        }
    }

    fn render(&self, values: &Values, spent: &mut Spent) -> Result<Arc<Item>, String> {
        match self {
            Self::Fixed(item) => Ok(item.clone()),
            Self::Template { template, origin, kind, name } => {
                let object = template.render_with(spent, &[("member", &values.member), ("cluster", &values.cluster)]);
                let object = object.map_err(|cause| template_fault(origin, kind, name, &cause))?;
                Item::new(object, origin).map_err(|fault| format!("{origin}: once rendered, {fault}"))
            }
        }
    }
}

/// An expression in a Secret is that Secret's content, so only its place is given.
fn template_fault(origin: &Origin, kind: &str, name: &str, cause: &Cause) -> String {
    let (kind, name) = (shortened(kind, QUOTED_LIMIT), shortened(name, QUOTED_LIMIT));
    // No field is to blame when the templates together pass a limit.
    if cause.field.is_empty() {
        return format!("{origin}: {}", cause.message);
    }
    if origin.source.kind == SourceKind::ConfigMap {
        return format!("{origin}: {kind} {name}: {cause}");
    }
    let object = if name.contains("${") { kind } else { format!("{kind} {name}") };
    format!("{origin}: {object}: {}: the expression fails (details withheld: they would quote a Secret)", cause.field)
}

/// What expressions see.
pub struct Values {
    member: Value,
    cluster: Value,
}

impl Values {
    /// `labels` are those that selectors see, and `cluster` is the Member's Cluster API Cluster.
    pub fn new(member: &Metadata, labels: &impl Serialize, cluster: Option<Value>) -> Self {
        let Metadata { name, namespace, annotations, .. } = member;
        let mut cluster = cluster.unwrap_or_default();
        if let Some(metadata) = cluster.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|field, _| !HUB_METADATA.contains(&field.as_str()));
        }
        let metadata = json!({"name": name, "namespace": namespace, "labels": labels, "annotations": annotations});
        Self { member: json!({"metadata": metadata}), cluster }
    }
}

/// One source, parsed and checked.
pub struct Contents {
    /// Each as a line of JSON, which is a small part of what it takes when parsed.
    objects: Vec<(Origin, String)>,
    parsed_size: usize,
    /// Why it makes no revision though it parses: what it seems to have lost would be pruned. No fault at admission.
    pub gap: Option<String>,
}

impl Contents {
    /// Reads the ConfigMap or Secret `object` as `source` asks. Each fault names the source.
    pub fn read(source: &DeliverySource, object: &Value) -> Result<Self, Vec<String>> {
        let reference = source.reference();
        let about = |fault: &dyn fmt::Display| format!("{reference}: {fault}");
        let content = content_of(object, source.kind).map_err(|error| vec![about(&error)])?;
        let content = unpack_source(content, object).map_err(|fault| vec![about(&fault)])?;
        let manifests =
            parse_source(&content.data).map_err(|errors| errors.iter().map(|e| about(e)).collect::<Vec<_>>())?;
        let parsed_size = manifests.iter().map(|manifest| footprint::of(&manifest.object)).sum();
        let (mut objects, mut faults, mut compiler) = (Vec::new(), Vec::new(), Compiler::new(&VARIABLES));
        for Manifest { key, line, object, .. } in manifests {
            let origin = Origin { source: reference.clone(), key, line, template: source.template };
            let text = object.to_string();
            faults.extend(Part::compile(&mut compiler, object, &text, origin.clone()).err().into_iter().flatten());
            objects.push((origin, text));
            if compiler.is_spent() || faults.len() >= FAULT_LIMIT {
                break;
            }
        }
        let filled: HashSet<&String> = objects.iter().map(|(origin, _)| &origin.key).collect();
        let gap = if let Some(key) = content.ignored_keys.first() {
            Some(format!("key {key:?} is in binaryData, where only .gz keys are read; save it as UTF-8, or remove it"))
        } else if objects.is_empty() {
            Some("it holds no object; to remove its objects, take it out of spec.sources".into())
        } else {
            let empty = content.data.keys().find(|key| !filled.contains(key));
            empty.map(|key| format!("key {key:?} holds no object; to remove its objects, remove the key"))
        };
        if faults.is_empty() { Ok(Self { objects, parsed_size, gap: gap.map(|gap| about(&gap)) }) } else { Err(faults) }
    }

    /// As [`Self::read`], for a source that is to be delivered, and so must be there and hold something.
    pub fn usable(source: &DeliverySource, object: Option<&Value>) -> Result<Self, String> {
        let name = source.reference();
        let object = object.ok_or_else(|| format!("{name}: it does not exist"))?;
        let read = Self::read(source, object).map_err(|faults| faults.join("; "))?;
        read.gap.clone().map_or(Ok(read), Err)
    }

    pub fn objects(&self) -> impl Iterator<Item = Value> {
        self.objects.iter().filter_map(|(_, text)| serde_json::from_str(text).ok())
    }

    /// Whether these can be one Delivery's. Asked after each source, it bounds what is read in vain.
    pub fn check_together(sources: &[Self]) -> Result<(), String> {
        let objects = || sources.iter().flat_map(|source| &source.objects);
        let text: usize = objects().map(|(_, text)| text.len()).sum();
        let parsed: usize = sources.iter().map(|source| source.parsed_size).sum();
        if objects().count() > OBJECT_LIMIT || text > SIZE_LIMIT || parsed > MAX_PARSED {
            Err(too_large())
        } else {
            Ok(())
        }
    }
}

fn too_large() -> String {
    let limits = format!("{OBJECT_LIMIT} objects or {} MiB ({} MiB once parsed)", SIZE_LIMIT >> 20, MAX_PARSED >> 20);
    format!("together the sources are over the limit of {limits}; split the Delivery")
}

pub struct Revision {
    pub name: String,
    pub default_namespace: Option<String>,
    parts: Vec<Part>,
}

impl Revision {
    /// Makes a revision of all of a Delivery's sources, in order. Also returns its stored form.
    pub fn build(sources: &[Contents], default_namespace: Option<String>) -> Result<(Self, Vec<u8>), String> {
        Contents::check_together(sources)?;
        let objects = || sources.iter().flat_map(|source| &source.objects);
        let mut text = json!(Header { format: FORMAT, default_namespace }).to_string();
        objects().for_each(|(origin, object)| text += &format!("\n{}\n{object}", json!(origin)));
        if text.len() > SIZE_LIMIT {
            return Err(too_large());
        }
        Ok((Self::from_text(&text, Compiler::new(&VARIABLES))?, pack(text.as_bytes())))
    }

    /// Reads the stored form, and checks that it is the revision called `name`.
    pub fn decode(name: &str, stored: &[u8]) -> Result<Self, String> {
        let bytes = unpack(stored, SIZE_LIMIT).map_err(|error| error.to_string())?;
        // Whoever can write a Secret beside the Delivery can write this.
        if footprint::exceeds(&bytes, MAX_PARSED + SIZE_LIMIT) {
            return Err(too_large());
        }
        let revision = Self::from_text(&String::from_utf8_lossy(&bytes), Compiler::new(&VARIABLES).unlimited())?;
        if revision.name == name { Ok(revision) } else { Err("its content does not match its name".into()) }
    }

    fn from_text(text: &str, mut compiler: Compiler<'_>) -> Result<Self, String> {
        let mut lines = text.split('\n');
        let header = lines.next().and_then(|line| serde_json::from_str::<Header>(line).ok());
        let header = header.filter(|header| header.format == FORMAT).ok_or("its format is unknown to this version")?;
        let (mut parts, mut named) = (Vec::new(), vec![header.default_namespace.as_deref().unwrap_or_default()]);
        while let Some(origin) = lines.next() {
            let origin: Origin = serde_json::from_str(origin).map_err(|_| "it is malformed")?;
            let line = lines.next().unwrap_or_default();
            let object = serde_json::from_str(line).map_err(|_| format!("{origin}: it is malformed or too deep"))?;
            named.extend([if origin.template && line.contains("${") { "template" } else { "fixed" }, line]);
            parts.push(Part::compile(&mut compiler, object, line, origin).map_err(|faults| faults.join("; "))?);
        }
        let name = sha256_hex(named)[..NAME_LENGTH].into();
        Ok(Self { name, default_namespace: header.default_namespace, parts })
    }

    /// The objects, if they are the same for every member.
    pub fn fixed(&self) -> Option<Vec<Arc<Item>>> {
        self.parts.iter().map(|part| if let Part::Fixed(item) = part { Some(item.clone()) } else { None }).collect()
    }

    /// One member's objects: all of them, or the first fault.
    pub fn render(&self, values: &Values) -> Result<Vec<Arc<Item>>, String> {
        let mut spent = Spent::default();
        self.parts.iter().map(|part| part.render(values, &mut spent)).collect()
    }

    /// Those of `ids` that a member would get. In doubt, as when a template fails, an object counts as wanted.
    pub fn wanted_of(&self, ids: &[ObjectId], values: Option<&Values>) -> Vec<ObjectId> {
        let (mut wanted, mut spent) = (Vec::new(), Spent::default());
        for part in &self.parts {
            let item = match (part, values) {
                (Part::Fixed(item), _) => Some(item.clone()),
                (_, values) => values.and_then(|values| part.render(values, &mut spent).ok()),
            };
            let is_it = |id: &&ObjectId| match (&item, part) {
                (Some(item), _) => {
                    **id == ObjectId::of(&item.desired, !id.namespace.is_empty(), self.default_namespace.as_deref())
                }
                (None, Part::Template { kind, name, .. }) => {
                    *kind == id.kind && (*name == id.name || name.contains("${"))
                }
                (None, Part::Fixed(_)) => false,
            };
            wanted.extend(ids.iter().filter(is_it).cloned());
        }
        wanted
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::source::SECRET_TYPE;

    fn read(kind: SourceKind, text: &str) -> Result<Contents, Vec<String>> {
        let object =
            json!({"type": SECRET_TYPE, if kind == SourceKind::Secret { "stringData" } else { "data" }: {"a": text}});
        Contents::read(&DeliverySource { kind, name: "src".into(), template: true }, &object)
    }

    fn map(value: &str) -> String {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: one\ndata:\n  value: {value}\n")
    }

    fn build(kind: SourceKind, text: &str) -> (Revision, Vec<u8>) {
        Revision::build(&[read(kind, text).unwrap()], None).unwrap()
    }

    fn values() -> Values {
        let member = Metadata { name: "edge".into(), ..Metadata::default() };
        Values::new(&member, &json!({"a/b": "eu"}), Some(json!({"metadata": {"uid": "1"}})))
    }

    #[test]
    fn the_name_is_stable_and_follows_only_the_objects() {
        let name = |text: &str| build(SourceKind::ConfigMap, text).0.name;
        let canonical = r#"{"apiVersion":"v1","data":{"value":"x"},"kind":"ConfigMap","metadata":{"name":"one"}}"#;
        assert_eq!(name(&map("x")), sha256_hex(["", "fixed", canonical])[..12]);
        assert_eq!(name(&map("x")), name(&format!("# a comment\n{}", map("'x'"))));
        assert_ne!(name(&map("x")), name(&map("z")));
    }

    #[test]
    fn a_key_that_is_empty_or_not_text_is_a_gap() {
        let source = DeliverySource { kind: SourceKind::ConfigMap, name: "src".into(), template: false };
        let gap = |object| Contents::read(&source, &object).unwrap().gap;
        assert_eq!(gap(json!({"data": {"a": map("x")}})), None);
        assert!(gap(json!({"data": {"a": map("x"), "b": "---\n"}})).unwrap().contains("key \"b\" holds no object"));
        assert!(gap(json!({"data": {"a": map("x")}, "binaryData": {"b": "//4="}})).unwrap().contains("binaryData"));
    }

    #[test]
    fn the_stored_form_reads_back_only_under_its_own_name() {
        let (revision, stored) = build(SourceKind::ConfigMap, &map("${member.metadata.name}"));
        let items = Revision::decode(&revision.name, &stored).unwrap().render(&values()).unwrap();
        assert_eq!(items[0].desired.body()["data"]["value"], "edge");
        assert!(Revision::decode("another", &stored).err().unwrap().contains("does not match"));
    }

    #[test]
    fn a_name_may_be_an_expression_with_a_slash_in_it() {
        let text = map("x").replace("one", "${member.metadata.labels['a/b']}");
        assert_eq!(build(SourceKind::ConfigMap, &text).0.render(&values()).unwrap()[0].desired.key.name, "eu");
    }

    #[test]
    fn the_objects_of_a_revision_share_one_budget() {
        let large = format!("${{'x'{}}}", ".replace('x', 'xxxxxxxxxxxxxxxx')".repeat(5));
        let text = format!("{}---\n", map(&large)).repeat(100);
        let fault = build(SourceKind::Secret, &text).0.render(&values()).err().unwrap();
        assert!(fault.contains("together the templates are over the limit of"), "{fault}");
    }

    #[test]
    fn many_objects_may_each_match_a_pattern() {
        let text = format!("{}---\n", map(r"${member.metadata.name.matches(r'^[\w.-]{1,63}$')}")).repeat(25);
        assert_eq!(build(SourceKind::ConfigMap, &text).0.render(&values()).unwrap().len(), 25);
    }

    #[test]
    fn a_stored_form_opens_with_more_expressions_than_a_new_one_may_have() {
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": "${1}".repeat(100_001)}});
        let origin = read(SourceKind::ConfigMap, &map("x")).unwrap().objects.remove(0).0;
        let text =
            format!("{}\n{}\n{object}", json!(Header { format: FORMAT, default_namespace: None }), json!(origin));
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
        let open = fault(SourceKind::ConfigMap);
        assert!(open.starts_with("ConfigMap src, key \"a\", line 1: ConfigMap one: data.value: ${cluster"), "{open}");
        let withheld =
            [fault(SourceKind::Secret), read(SourceKind::Secret, &map("${hunter2}")).err().unwrap().concat()];
        assert!(withheld.iter().all(|text| text.contains("data.value") && !text.contains("hunter2")), "{withheld:?}");
    }
}
