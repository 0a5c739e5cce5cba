//! The members that benchmarks simulate answer as a real API server does, in each call that they serve.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testbed::http::Client;
use testbed::{Api, Simulator, User};

use crate::world::{MEMBERS, Scene};

const JSON: &str = "application/json";
const APPLY: &str = "application/apply-patch+yaml";

/// Makes calls, and keeps each answer without what differs between any two servers.
struct Transcript {
    api: Api,
    client: Client,
    server: String,
    token: String,
    answers: Vec<(String, u16, Vec<Value>)>,
}

impl Transcript {
    fn of(kubeconfig: &Value) -> Self {
        let cluster = &kubeconfig["clusters"][0]["cluster"];
        let text = |it: &Value| it.as_str().unwrap().to_owned();
        let ca = String::from_utf8(BASE64_STANDARD.decode(text(&cluster["certificate-authority-data"])).unwrap());
        let server = text(&cluster["server"]);
        let token = text(&kubeconfig["users"][0]["user"]["token"]);
        let ca = ca.unwrap();
        Self {
            api: Api::new(&server, &ca, &token).unwrap(),
            client: Client::trusting(&ca).unwrap(),
            server,
            token,
            answers: Vec::new(),
        }
    }

    /// `media` is the type of the body, or for a GET the one to accept.
    fn call(&mut self, method: &str, path: &str, media: &str, body: &Value) -> Value {
        let request = http::Request::builder().method(method).uri(format!("{}{path}", self.server));
        let request = request.header("authorization", format!("Bearer {}", self.token));
        let request = request.header(if method == "GET" { "accept" } else { "content-type" }, media);
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let answer = self.client.send(request.body(body).unwrap()).unwrap();
        let documents = serde_json::Deserializer::from_str(answer.body()).into_iter::<Value>().map(Result::unwrap);
        let documents = documents.collect::<Vec<_>>();
        let code = answer.status().as_u16();
        // The service reads nothing in the answer to a delete that succeeds.
        let kept = documents.iter().filter(|_| method != "DELETE" || code != 200).cloned().map(comparable).collect();
        self.answers.push((format!("{method} {}", path.split('?').next().unwrap()), code, kept));
        documents.into_iter().next().unwrap_or_default()
    }

    /// Takes one object through all that a Delivery does with it, and then replays that in watches.
    fn exercise(&mut self, namespace: &str, path: &str, object: &Value) {
        let collection = path.rsplit_once('/').unwrap().0;
        let none = &Value::Null;
        let mine = format!("{collection}?labelSelector=app%3D{namespace}");
        let apply = format!("{path}?fieldManager=a");
        let start = self.call("GET", &mine, JSON, none)["metadata"]["resourceVersion"].take();
        self.call("GET", path, JSON, none);
        let first = self.call("PATCH", &apply, APPLY, object);
        let again = self.call("PATCH", &apply, APPLY, object);
        assert_eq!(first, again, "an apply that changes nothing keeps the version");
        let mut edited = object.clone();
        edited["metadata"]["annotations"] = json!({"other": "2"});
        let mut if_unchanged = edited.clone();
        for field in ["uid", "resourceVersion"] {
            if_unchanged["metadata"][field] = first["metadata"][field].clone();
        }
        let second = self.call("PATCH", &apply, APPLY, &if_unchanged);
        assert_eq!(self.call("PATCH", &apply, APPLY, &if_unchanged)["reason"], "Conflict");
        self.call("GET", path, JSON, none);
        let metadata_list = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
        self.call("GET", &mine.replace(&format!("/namespaces/{namespace}"), ""), metadata_list, none);
        for query in ["labelSelector=app", "labelSelector=app%3Dother", "labelSelector=other"] {
            self.call("GET", &format!("{collection}?{query}"), JSON, none);
        }
        for seen in [&first, &second, &second] {
            let uid = &seen["metadata"]["uid"];
            let version = &seen["metadata"]["resourceVersion"];
            self.call("DELETE", path, JSON, &json!({"preconditions": {"uid": uid, "resourceVersion": version}}));
        }

        assert_eq!(self.call("PATCH", &apply, APPLY, &if_unchanged)["reason"], "Conflict");

        let mut created = self.call("POST", &format!("{collection}?fieldManager=a"), JSON, object);
        self.call("POST", &format!("{collection}?fieldManager=a"), JSON, object);
        edited["metadata"]["resourceVersion"] = created["metadata"]["resourceVersion"].take();
        self.call("PUT", &apply, JSON, &edited);
        self.call("PUT", &apply, JSON, &edited);
        let watch = format!("{mine}&watch=true&timeoutSeconds=2&resourceVersion={}", start.as_str().unwrap());
        self.call("GET", &watch, JSON, none);
        self.call("GET", &watch, "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1", none);
    }
}

fn comparable(mut answer: Value) -> Value {
    if answer["kind"] == "Status" {
        return json!([answer["code"], answer["reason"], answer["details"]["name"]]);
    }
    if let Some(items) = answer.get("items") {
        return items.as_array().into_iter().flatten().cloned().map(comparable).collect();
    }
    if answer["object"].is_object() {
        return json!([answer["type"].take(), comparable(answer["object"].take())]);
    }
    // A real list leaves these out of its items.
    answer.as_object_mut().unwrap().retain(|field, _| field != "kind" && field != "apiVersion");
    for pointer in ["/uid", "/resourceVersion", "/creationTimestamp", "/managedFields/0/time"] {
        let value = answer["metadata"].pointer_mut(pointer).expect(pointer);
        *value = value.is_string().into();
    }
    answer
}

#[test]
fn a_simulated_member_answers_as_a_real_one() {
    let scene = Scene::shared();
    let simulator = Simulator::start(1, std::time::Duration::ZERO).unwrap();
    let kubeconfigs = [MEMBERS[0].kubeconfig(User::Admin), simulator.kubeconfig(0, simulator.address())];
    let one_of_each_kind = Simulator::payload(&scene.ns, &scene.ns, "1").into_iter().step_by(2);
    testbed::in_parallel(one_of_each_kind, |(path, object)| {
        let [real, simulated] = kubeconfigs.each_ref().map(|kubeconfig| {
            let mut transcript = Transcript::of(kubeconfig);
            transcript.exercise(&scene.ns, &path, &object);
            transcript.answers
        });
        assert_eq!(real.last().unwrap().2.len(), 5, "the watch replays each change");
        real.iter().zip(&simulated).for_each(|(real, simulated)| assert_eq!(real, simulated));
    });
    assert_eq!(simulator.unserved(), [""; 0]);

    let [real, simulated] = kubeconfigs.each_ref().map(|kubeconfig| Transcript::of(kubeconfig).api);
    for member in [&real, &simulated] {
        let fact = |path, pointer| member.request("GET", path, None).unwrap().pointer(pointer).cloned().unwrap();
        assert!(fact("/version", "/gitVersion").as_str().unwrap().starts_with("v1."));
        assert_eq!(fact("/api/v1/namespaces/kube-system", "/metadata/uid").as_str().unwrap().len(), 36);
    }
    assert_eq!(simulated.request("GET", "/apis/apps/v1/deployments", None).unwrap_err().code, 501);
    assert_eq!(simulator.unserved(), ["GET /apis/apps/v1/deployments"]);
}
