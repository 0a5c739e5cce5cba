//! The clusters that a run may touch. A pass never waits for one: it is told why not, and is queued again on a change.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt,
    sync::Arc,
};

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Run,
    connection::{self, Connection},
};
use crate::{
    api::{Key, Object, child_sync::Location},
    clusters::{KubeconfigRef, Member},
    rules::child_sync::marks::Place,
    runtime::{Queue, listeners::Subscription},
};

/// The passes that one member can hold up, should it fall silent.
const PASSES_PER_MEMBER: usize = 16;

/// A cluster may serve one of the two kinds and not the other, so each has a site of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Parents,
    Children,
}

/// Why a cluster cannot be used now.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocked {
    /// It has its share of passes.
    Busy,
    Starting,
    Paused,
    LabelsUnknown,
    Down(String),
    UnknownKind(String),
    /// It answers, but not to our watch. With the RBAC rules that are missing.
    Refused(String, Vec<String>),
    Absent,
    Excluded,
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Busy | Self::Starting => "connecting",
            Self::Paused => "it is paused",
            Self::LabelsUnknown => "its labels are not known yet",
            Self::Down(cause) | Self::UnknownKind(cause) | Self::Refused(cause, _) => cause,
            Self::Absent => "there is no such Member in spec.members.namespace",
            Self::Excluded => "spec.members does not select it",
        })
    }
}

pub type Access = Result<Arc<Connection>, Blocked>;

pub struct Site {
    pub role: Role,
    /// Empty for the hub.
    pub member: String,
    pub kubeconfig: Option<KubeconfigRef>,
    pub access: Mutex<Access>,
    /// The passes under way, and those that were turned away.
    turns: Mutex<(usize, VecDeque<Place>)>,
}

/// A site, and what stops its task.
type Open = (Arc<Site>, DropGuard);

#[derive(Default)]
pub struct Sites {
    open: Mutex<BTreeMap<(Role, String), Open>>,
    stop: CancellationToken,
}

/// One pass's share of a member.
pub struct Turn(Arc<Site>, Queue<Place>);

impl Drop for Turn {
    fn drop(&mut self) {
        let (running, waiting) = &mut *self.0.turns.lock();
        *running -= 1;
        // A woken pass may no longer need this member, and so may wake nobody in its turn.
        let woken = if *running == 0 { waiting.len() } else { waiting.len().min(1) };
        waiting.drain(..woken).for_each(|parent| self.1.add(parent));
    }
}

impl Site {
    pub fn take_turn(self: &Arc<Self>, parent: &Place, queue: &Queue<Place>) -> Result<Turn, Blocked> {
        let (running, waiting) = &mut *self.turns.lock();
        if *running >= PASSES_PER_MEMBER && !self.member.is_empty() {
            waiting.push_back(parent.clone());
            return Err(Blocked::Busy);
        }
        *running += 1;
        Ok(Turn(self.clone(), queue.clone()))
    }
}

impl Sites {
    pub fn all(&self) -> Vec<Arc<Site>> {
        self.open.lock().values().map(|(site, _)| site.clone()).collect()
    }

    pub fn access(&self, role: Role, member: &str) -> Option<Access> {
        self.open.lock().get(&(role, member.into())).map(|(site, _)| site.access.lock().clone())
    }

    pub fn close(&self, role: Role, member: &str) {
        self.open.lock().remove(&(role, member.into()));
    }
}

impl Run {
    /// Opens the sites that the ChildSync needs, and follows its Members, until the result is dropped.
    pub(super) fn open_sites(self: &Arc<Self>) -> (DropGuard, Subscription) {
        let stop = self.sites.stop.clone().drop_guard();
        self.refresh("");
        let run = self.clone();
        let subscription = self.members.on_change(move |change| {
            let view = |object: &Option<Arc<Object>>| {
                let member = Member::of(object.clone()?).ok()?;
                Some((member.labels(), member.metadata().is_deleting(), member.spec))
            };
            let is_ours = run.rule.spec.members.as_ref().is_some_and(|scope| scope.namespace == change.key.namespace);
            if is_ours && view(&change.old) != view(&change.new) {
                run.refresh(&change.key.name);
            }
        });
        (stop, subscription)
    }

    /// Whether the run keeps a site open for this role. Children are watched in every allowed cluster, to find orphans.
    pub(super) fn needs(&self, role: Role, member: &str) -> bool {
        let location = if member.is_empty() { Location::Hub } else { Location::Members };
        match role {
            Role::Parents => self.rule.spec.parent.location == location,
            Role::Children => self.decisions.is_some() && self.rule.spec.child_location() == location,
        }
    }

    fn refresh(self: &Arc<Self>, member: &str) {
        for role in [Role::Parents, Role::Children] {
            let is_wanted = self.needs(role, member) || self.sites.access(role, member).is_some();
            if is_wanted && matches!(self.site(role, member), Err(Blocked::Absent | Blocked::Excluded)) {
                self.sites.close(role, member);
            }
        }
        self.wake(member);
    }

    pub(super) fn wake(&self, member: &str) {
        self.ledger.concerned_with(member).into_iter().for_each(|parent| self.queue.add(parent));
        self.report_soon();
    }

    pub(super) fn member_key(&self, name: &str) -> Option<Key> {
        Some(Key::new(&self.rule.spec.members.as_ref()?.namespace, name))
    }

    pub(super) fn member(&self, name: &str) -> Option<Member> {
        Member::of(self.members.get(&self.member_key(name)?)?).ok()
    }

    /// Whether `spec.members` has ceased to select a Member.
    pub(super) fn excludes(&self, name: &str) -> bool {
        self.member(name).is_some_and(|member| self.selects(&member) == Some(false))
    }

    fn selects(&self, member: &Member) -> Option<bool> {
        member.matches(&self.rule.spec.members.as_ref()?.selector)
    }

    /// The site, opened if need be, if the ChildSync may write there now.
    pub(super) fn site(self: &Arc<Self>, role: Role, name: &str) -> Result<Arc<Site>, Blocked> {
        if name.is_empty() {
            return Ok(self.open(role, name, None));
        }
        let member = self.member(name).ok_or(Blocked::Absent)?;
        // Parents in a Member that is no longer selected must still be released.
        let has_finalizers = role == Role::Parents && self.ledger.holds_parents_in(name);
        if !self.selects(&member).ok_or(Blocked::LabelsUnknown)? && !has_finalizers {
            return Err(Blocked::Excluded);
        }
        let site = self.open(role, name, Some(member.kubeconfig()));
        if member.spec.paused { Err(Blocked::Paused) } else { Ok(site) }
    }

    fn open(self: &Arc<Self>, role: Role, member: &str, kubeconfig: Option<KubeconfigRef>) -> Arc<Site> {
        let (mut open, key) = (self.sites.open.lock(), (role, member.to_owned()));
        if let Some((site, _)) = open.get(&key).filter(|(site, _)| site.kubeconfig == kubeconfig) {
            return site.clone();
        }
        let access = Mutex::new(Err(Blocked::Starting));
        let site = Arc::new(Site { role, member: member.into(), kubeconfig, access, turns: Mutex::default() });
        let stop = self.sites.stop.child_token();
        tokio::spawn(stop.clone().run_until_cancelled_owned(connection::keep(self.clone(), site.clone())));
        open.insert(key, (site.clone(), stop.drop_guard()));
        site
    }
}
