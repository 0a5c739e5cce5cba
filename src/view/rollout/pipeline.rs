//! A Delivery's stages in order, with what each asks for, and the time that the rollout waits for.

use jiff::Timestamp;

use super::status::{Stage, stages};
use crate::{
    api::{
        Object,
        delivery::{Approval, DeliverySpec, DeliveryStatus, ReadyReason},
    },
    view::fleet::{Health, State},
};

pub struct Pipeline {
    pub steps: Vec<Step>,
    /// When the soak ends or the window opens, if the rollout waits for that.
    pub until: Option<Timestamp>,
}

pub struct Step {
    pub stage: Stage,
    pub state: State,
    /// Whether the rollout is in this stage.
    pub is_active: bool,
    /// Such as `soak 1h`.
    pub gates: Vec<String>,
}

impl Pipeline {
    /// `health` is the Delivery's in the fleet.
    pub fn of(delivery: &Object, health: &Health) -> Self {
        let status: DeliveryStatus = delivery.status().unwrap_or_default();
        let declared = delivery.spec::<DeliverySpec>().ok().and_then(|spec| spec.rollout).unwrap_or_default().stages;
        let reason = ReadyReason::of(&status);
        let step = |stage: Stage| {
            let is_active = status.stages.is_empty() || status.stage.as_ref() == Some(&stage.name);
            let state = match stage.state.as_str() {
                _ if is_active => health.state,
                "Passed" => State::Ready,
                _ => State::Waiting,
            };
            let mut gates = Vec::new();
            if let Some(spec) = declared.iter().find(|spec| spec.name == stage.name) {
                gates.extend((spec.approval == Some(Approval::Manual)).then(|| "manual approval".into()));
                gates.extend((!spec.windows.is_empty()).then(|| "in a window".into()));
                gates.extend(spec.soak.iter().map(|soak| format!("soak {soak}")));
            }
            Step { stage, state, is_active, gates }
        };
        let stages = stages(&status, &reason.map_or("Pending".into(), |reason| reason.to_string()));
        // The controller gives the time only in the condition's message.
        let waits = matches!(health.reason_as(), Some(ReadyReason::Soaking | ReadyReason::AwaitingWindow));
        let until = health.text().split([' ', ',', ';', '(', ')']).find_map(|word| word.parse().ok()).filter(|_| waits);
        Self { steps: stages.into_iter().map(step).collect(), until }
    }
}
