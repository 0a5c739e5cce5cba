//! A Delivery whose payload gains and loses objects, and which withdraws by `Delete` or by `Orphan`.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    CLUSTERS, Expectation, Expected, FLEET, HUB, Id, MEMBERS, OURS, Resource, Rings, Selector, Write, object, source,
    value,
};

/// The first [`FIXED`] never leave the payload, so that no prune reaches the half that needs approval.
const OBJECTS: [(&str, &str); 7] = [
    ("configmaps", "a"),
    ("configmaps", "b"),
    ("secrets", "c"),
    ("configmaps", "x"),
    ("configmaps", "y"),
    ("secrets", "z"),
    ("configmaps", KEPT),
];
const FIXED: usize = 3;
const KEPT: &str = "kept";
const HISTORY_LIMIT: u32 = 4;

pub struct Delivery {
    name: String,
    selector: Selector,
    deletes: bool,
    /// For each of [`OBJECTS`], the change that gave it its value, if it is in the payload.
    serials: [Option<u64>; OBJECTS.len()],
    revisions: u32,
    /// By cluster: an `Orphan` withdrawal may have left objects there that no later prune knows of.
    may_have_orphans: [bool; CLUSTERS.len()],
    is_deleted: bool,
}

impl Delivery {
    pub fn draw(name: &str, rng: &mut Rng) -> Self {
        Self {
            name: name.into(),
            selector: Selector::draw(rng),
            deletes: rng.bool(),
            serials: [Some(0); OBJECTS.len()],
            revisions: 1,
            may_have_orphans: [false; CLUSTERS.len()],
            is_deleted: false,
        }
    }

    fn manifest(&self) -> Value {
        let mut delivery = object(OURS, "Delivery", &self.name);
        delivery["spec"] = json!({
            "memberSelector": {"matchLabels": self.selector.labels()},
            "sources": [{"kind": "Secret", "name": self.name}],
            "onWithdraw": if self.deletes { "Delete" } else { "Orphan" },
            "withdrawAfter": "1s",
            "revisionHistoryLimit": HISTORY_LIMIT,
        });
        delivery
    }

    fn id(&self, cluster: usize, (resource, suffix): (&str, &str)) -> Id {
        Id::app(cluster, resource, &format!("{}-{suffix}", self.name))
    }

    fn put_source(&self) -> Write {
        let manifest = |(object, serial): ((&str, &str), Option<u64>)| {
            let id = self.id(HUB, object);
            let mut manifest = id.holding(&value(&id, serial?));
            if object.1 == KEPT {
                manifest["metadata"]["annotations"] = json!({"hubtender.dev/keep": "true"});
            }
            Some(manifest)
        };
        let payload: Value = OBJECTS.into_iter().zip(self.serials).filter_map(manifest).collect();
        Write::Apply(HUB, source("Secret", &self.name, &payload.to_string()))
    }

    /// A bystander that carries this Delivery's marks, as a copy made with `kubectl` would.
    fn copy(&self, cluster: usize) -> Id {
        self.id(cluster, ("configmaps", "copy"))
    }

    fn expect_in(&mut self, rings: &Rings, cluster: usize) -> Vec<Expectation> {
        let is_selected = !self.is_deleted && self.selector.selects(rings, cluster);
        let may_withdraw = self.is_deleted || !self.selector.surely_selects(rings, cluster);
        self.may_have_orphans[cluster] |= may_withdraw && !self.deletes;
        let expect = |(object, serial): ((&str, &str), Option<u64>)| {
            let id = self.id(cluster, object);
            let is_kept = object.1 == KEPT;
            let wanted = serial.filter(|_| is_selected);
            let end = match wanted {
                Some(serial) => id.holds(&value(&id, serial)),
                None if is_kept || self.may_have_orphans[cluster] => Expected::Any,
                None => Expected::Absent,
            };
            let may_be_deleted = !is_kept && (serial.is_none() || (may_withdraw && self.deletes));
            Expectation { id, end, may_be_deleted, is_repaired: wanted.is_some() }
        };
        let mut all: Vec<_> = OBJECTS.into_iter().zip(self.serials).map(expect).collect();
        let inventory = Id::new(cluster, "secrets", "kube-system", &format!("hubtender.hub.{FLEET}.{}", self.name));
        let (end, report) = if is_selected {
            (Expected::present(), json!({"state": "Healthy"}))
        } else {
            (Expected::Absent, Value::Null)
        };
        all.extend([
            Expectation { may_be_deleted: may_withdraw, ..inventory.expects(end) },
            Id::on_hub("members", CLUSTERS[cluster])
                .expects(Expected::Has(json!({"status": {"deliveries": {&self.name: report}}}))),
            self.copy(cluster).expects(self.copy(cluster).holds("copy")),
        ]);
        all
    }
}

impl Resource for Delivery {
    fn create(&self) -> Vec<Write> {
        let copies = MEMBERS.map(|cluster| {
            let mut copy = self.copy(cluster).holding("copy");
            copy["metadata"]["labels"] = json!({"hubtender.dev/delivered-by": "hub"});
            copy["metadata"]["annotations"] = json!({"hubtender.dev/delivery": format!("hub/{FLEET}/{}", self.name)});
            Write::Apply(cluster, copy)
        });
        copies.into_iter().chain([self.put_source(), Write::Apply(HUB, self.manifest())]).collect()
    }

    fn change(&mut self, rng: &mut Rng, serial: u64) -> Vec<Write> {
        if self.deletes && rng.u8(..4) == 0 {
            return vec![Write::Approve(self.name.clone())];
        }
        let toggled = &mut self.serials[rng.usize(FIXED..OBJECTS.len())];
        *toggled = toggled.xor(Some(serial));
        self.serials[rng.usize(..FIXED)] = Some(serial);
        self.revisions += 1;
        vec![self.put_source()]
    }

    fn delete(&mut self) -> Write {
        self.is_deleted = true;
        Write::Delete(HUB, self.manifest())
    }

    fn expect(&mut self, rings: &Rings) -> Vec<Expectation> {
        let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        // A revision's name ends in a hash that the model does not know.
        let revisions = Id::on_hub("secrets", &format!("hubtender.{}.*", self.name));
        let mut all = vec![
            Id::on_hub("deliveries", &self.name).expects(if self.is_deleted {
                Expected::Absent
            } else {
                Expected::Has(ready)
            }),
            Expectation { may_be_deleted: self.revisions > HISTORY_LIMIT, ..revisions.expects(Expected::Any) },
        ];
        all.extend(MEMBERS.into_iter().flat_map(|cluster| self.expect_in(rings, cluster)));
        all
    }
}
