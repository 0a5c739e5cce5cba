//! The faults that strike a whole process or cluster. Each returns once it is seen to have had its effect.

use fastrand::Rng;
use testbed::{Fault, Service, eventually};

use super::model::{HUB, MEMBERS, Write};
use super::replicas::{Replicas, check_metrics};
use super::stage::Stage;

/// How many refusals a leader meets before it is killed.
const UNRECORDED: u64 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blow {
    KillLeader,
    SwapLeader,
    KillStandby,
    RestartHub,
    RestartMember,
    ExpireWatches,
    RotateHubToken,
    RotateMemberToken,
}

impl Blow {
    pub const ENDING_A_TERM: [Self; 2] = [Self::KillLeader, Self::SwapLeader];
    pub const OTHERS: [Self; 6] = [
        Self::KillStandby,
        Self::RestartHub,
        Self::RestartMember,
        Self::ExpireWatches,
        Self::RotateHubToken,
        Self::RotateMemberToken,
    ];

    pub fn strike(self, stage: &Stage, replicas: &Replicas, rng: &mut Rng) {
        let ((leader, standby), member) = (replicas.roles(), MEMBERS[rng.usize(..MEMBERS.len())]);
        stage.note(format_args!("{self:?}; the member drawn is site {member}"));
        match self {
            Self::KillLeader | Self::SwapLeader => {
                check_metrics(leader);
                if self == Self::KillLeader {
                    kill_with_work_unrecorded(stage, leader);
                } else {
                    assert!(leader.terminate().success());
                }
                eventually("the other replica leads", || standby.metric("hubtender_leader"), |it| *it == Some(1.0));
                leader.restart().unwrap();
            }
            Self::KillStandby => {
                check_metrics(standby);
                standby.restart().unwrap();
            }
            Self::RestartHub => stage.plane(HUB).restart().unwrap(),
            Self::RestartMember => stage.plane(member).restart().unwrap(),
            Self::ExpireWatches => {
                (0..stage.saboteurs.len()).for_each(|site| expire_until(stage, site, Fault::ExpiredWatch))
            }
            Self::RotateHubToken => stage.rotate_hub_token(),
            Self::RotateMemberToken => {
                // The old token ends before the new one is out, and is seen to be refused.
                stage.saboteurs[member].revoke(&stage.token(member));
                expire_until(stage, member, Fault::Unauthorized);
                stage.issue_member_token(member).into_iter().for_each(|secret| stage.ask(&Write::Apply(HUB, secret)));
            }
        }
    }
}

/// The worst moment to die is between acting and saying so, which refusing each status write draws out.
fn kill_with_work_unrecorded(stage: &Stage, leader: &Service) {
    let hub = &stage.saboteurs[HUB];
    let before = hub.injected(Fault::ServerError);
    hub.aim(Some((Fault::ServerError, "/status")));
    eventually("status writes are refused", || hub.injected(Fault::ServerError), |now| *now >= before + UNRECORDED);
    leader.kill();
    hub.aim(None);
}

fn expire_until(stage: &Stage, site: usize, fault: Fault) {
    let saboteur = &stage.saboteurs[site];
    let before = saboteur.injected(fault);
    let expire = || {
        saboteur.expire_watches();
        saboteur.injected(fault)
    };
    eventually(&format!("the service meets {fault:?} in site {site}"), expire, |now| *now > before);
}

/// Deals cards in a random order, each once before any comes again.
pub struct Deck {
    cards: &'static [Blow],
    left: Vec<Blow>,
}

impl Deck {
    pub fn of(cards: &'static [Blow]) -> Self {
        Self { cards, left: Vec::new() }
    }

    pub fn deal(&mut self, rng: &mut Rng) -> Blow {
        if self.left.is_empty() {
            self.left = self.cards.into();
        }
        self.left.swap_remove(rng.usize(..self.left.len()))
    }
}
