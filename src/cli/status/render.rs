//! Renders the fleet as tables. With more than a screenful of members, those with the same state and reason share a
//! row.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::{
    api::{Key, delivery::ReadyReason},
    cli::output::{Line, Table, Tone},
    view::{
        advice::Advice,
        fleet::{Fleet, Health, MemberSummary, PayloadKind, State},
        wording::{counted, first_of, relative},
    },
};

const ROWS_SHOWN: usize = 12;
/// With more sets and Deliveries than this, one column counts them.
const COLUMNS_SHOWN: usize = 5;
/// How many members, and how many objects, a row of held deletes names.
const NAMES_SHOWN: usize = 3;

pub struct FleetText<'a> {
    pub fleet: &'a Fleet,
    /// `None` for all namespaces.
    pub namespace: Option<&'a str>,
    pub is_wide: bool,
    pub now: Timestamp,
    pub advice: &'a Advice,
}

fn tone(state: State) -> Tone {
    match state {
        State::Failed | State::Unreachable => Tone::Bad,
        State::Attention | State::Waiting | State::Progressing => Tone::Warn,
        State::Paused => Tone::Faint,
        State::Ready => Tone::Good,
    }
}

fn state_cell(state: State) -> Line {
    Line::toned(tone(state), format!("{state:?}"))
}

fn cell(health: Option<&Health>) -> Line {
    let Some(Health { state, .. }) = health else { return Line::toned(Tone::Faint, "-") };
    let text = match state {
        State::Failed => "FAILED",
        State::Unreachable => "?",
        State::Attention => "attention",
        State::Waiting => "waiting",
        State::Progressing => "updating",
        State::Paused => "paused",
        State::Ready => "ok",
    };
    Line::toned(tone(*state), text)
}

impl FleetText<'_> {
    pub fn lines(&self) -> Vec<Line> {
        let warning = |text| Line::toned(Tone::Warn, "warning: ").plain(text);
        let head = self.fleet.warnings.iter().map(warning).chain([self.headline()]).collect();
        let sections =
            [head, self.members(), self.rollouts(), self.held(), self.syncs(), self.cleanups(), self.next_step()];
        sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join(&Line::default())
    }

    fn headline(&self) -> Line {
        let members = &self.fleet.members;
        let scope = match self.namespace {
            Some(own) if members.iter().any(|member| member.namespace != own) => {
                format!("{own} and the namespaces that it reaches")
            }
            namespace => namespace.unwrap_or("all namespaces").into(),
        };
        let mut line = Line::toned(Tone::Strong, format!("{} in {scope}", counted(members.len(), "member")));
        for (index, group) in members.chunk_by(|a, b| a.health.state == b.health.state).enumerate() {
            let state = group[0].health.state;
            let text = if state == State::Attention { "to attend to".into() } else { format!("{state:?}") };
            let lead = if index == 0 { ": " } else { ", " };
            line = line.plain(lead).with(tone(state), format!("{} {}", group.len(), text.to_lowercase()));
        }
        if members.is_empty() && self.namespace.is_some() {
            line = line.plain("; -A looks in every namespace");
        }
        line
    }

    fn name(&self, namespace: &str, name: &str) -> String {
        Key::new(namespace, name).name_from(self.namespace.unwrap_or_default())
    }

    fn table(&self, headings: Vec<String>, rows: Vec<Vec<Line>>) -> Vec<Line> {
        if rows.is_empty() {
            return Vec::new();
        }
        let limit = if self.is_wide { usize::MAX } else { ROWS_SHOWN };
        let mut table = Table::new(headings);
        let rest = rows.len().saturating_sub(limit);
        rows.into_iter().take(limit).for_each(|row| table.row(row));
        let more = format!("and {}, none worse; -o wide shows all", counted(rest, "more row"));
        table.lines().into_iter().chain((rest > 0).then(|| Line::toned(Tone::Faint, more))).collect()
    }

    fn members(&self) -> Vec<Line> {
        let cells = self.fleet.members.iter().flat_map(MemberSummary::payloads);
        let columns: BTreeSet<_> = cells.map(|(kind, name, _)| (kind, name)).collect();
        let is_matrix = self.is_wide || columns.len() <= COLUMNS_SHOWN;
        let mut headings = words("MEMBER STATE VERSION");
        if is_matrix {
            headings.extend(columns.iter().map(|(kind, name)| match kind {
                PayloadKind::Set if columns.contains(&(PayloadKind::Delivery, name)) => kind.target(name),
                _ => (*name).into(),
            }));
        } else {
            headings.push("READY".into());
        }
        headings.push("CAUSE".into());
        let row = |group: Vec<&MemberSummary>| {
            let first = group[0];
            let mut name = Line::from(self.name(&first.namespace, &first.name));
            if group.len() > 1 {
                name = name.with(Tone::Strong, format!(" +{}", group.len() - 1));
            }
            let version = common_cell(&group, |row| row.version.as_deref().unwrap_or("-").into());
            let mut line = vec![name, state_cell(first.health.state), version];
            if is_matrix {
                let column = |(kind, name): &(PayloadKind, &str)| {
                    common_cell(&group, |row| cell(row.payloads_of(*kind).get(*name)))
                };
                line.extend(columns.iter().map(column));
            } else {
                line.push(common_cell(&group, |row| {
                    let ready = row.payloads().filter(|(_, _, cell)| cell.state == State::Ready).count();
                    format!("{ready}/{}", row.payloads().count()).into()
                }));
            }
            line.push(first.health.text().into());
            line
        };
        self.table(headings, self.groups().into_iter().map(row).collect())
    }

    /// The members of each row, which share one cause: worst first, and within a state the largest group first.
    fn groups(&self) -> Vec<Vec<&MemberSummary>> {
        let members = &self.fleet.members;
        if self.is_wide || members.len() <= ROWS_SHOWN {
            return members.iter().map(|row| vec![row]).collect();
        }
        let mut groups = BTreeMap::<_, Vec<&MemberSummary>>::new();
        members.iter().for_each(|row| groups.entry((row.health.state, row.health.text())).or_default().push(row));
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| (group[0].health.state, usize::MAX - group.len()));
        groups
    }

    fn rollouts(&self) -> Vec<Line> {
        let rows = self.fleet.rollouts_worst_first().into_iter().map(|(kind, rollout)| {
            vec![
                kind.target(&self.name(&rollout.namespace, &rollout.name)).into(),
                state_cell(rollout.health.state),
                format!("{}/{}", rollout.ready, rollout.members).into(),
                rollout.stage.as_deref().unwrap_or("-").into(),
                rollout.health.text().into(),
            ]
        });
        self.table(words("DELIVERS STATE READY STAGE CAUSE"), rows.collect())
    }

    fn held(&self) -> Vec<Line> {
        let limit = if self.is_wide { usize::MAX } else { NAMES_SHOWN };
        let all = self.fleet.deliveries.iter().flat_map(|delivery| delivery.held.iter().map(move |it| (delivery, it)));
        let rows = all.map(|(delivery, held)| {
            vec![
                PayloadKind::Delivery.target(&self.name(&delivery.namespace, &delivery.name)).into(),
                format!("{:?}", held.cause).into(),
                first_of(&held.members, held.member_count, limit).into(),
                held.some_objects(limit).into(),
            ]
        });
        self.table(words("HELD CAUSE MEMBERS DELETES"), rows.collect())
    }

    fn syncs(&self) -> Vec<Line> {
        let rows = self.fleet.syncs.iter().map(|sync| {
            let counts = [sync.synced, sync.pending, sync.failing, sync.orphans].map(|count| count.to_string().into());
            let head = [sync.name.as_str().into(), state_cell(sync.health.state)];
            head.into_iter().chain(counts).chain([sync.health.text().into()]).collect()
        });
        self.table(words("SYNC STATE SYNCED PENDING FAILING ORPHANS CAUSE"), rows.collect())
    }

    fn cleanups(&self) -> Vec<Line> {
        let rows = self.fleet.cleanups.iter().map(|cleanup| {
            let owner = cleanup.owner.as_ref();
            let owner = owner.map(|it| format!("{}/{}", it.kind.to_lowercase(), it.key()));
            let deadline = cleanup.deadline.as_ref().and_then(|deadline| deadline.parse().ok());
            vec![
                owner.as_deref().unwrap_or("-").into(),
                state_cell(cleanup.health.state),
                cleanup.policy.as_str().into(),
                deadline.map_or("-".into(), |deadline| relative(deadline, self.now)).into(),
                cleanup.health.text().into(),
            ]
        });
        self.table(words("LEAVING STATE POLICY CLEANUP CAUSE"), rows.collect())
    }

    /// Suggests `why` for whatever is worst. In a tie it picks a set or Delivery, since that covers many members.
    fn next_step(&self) -> Vec<Line> {
        let why = |target: String| format!("why {target}");
        let rollouts = self.fleet.rollouts_worst_first().into_iter().map(|(kind, it)| {
            let target = kind.target(&it.name);
            // Someone has asked for these deletes. Those with other causes may be a mistake, which `why` explains.
            let is_deleted = !it.held.is_empty() && it.health.has_reason(ReadyReason::Withdrawing);
            let words = if is_deleted { format!("rollout approve {target} --prune") } else { why(target) };
            (it.health.state, words, Some(it.namespace.as_str()))
        });
        let members = self.fleet.members.iter().take(1);
        let members =
            members.map(|it| (it.connection.state, format!("why member/{}", it.name), Some(it.namespace.as_str())));
        let syncs = self.fleet.syncs.iter().map(|it| (it.health.state, format!("why childsync/{}", it.name), None));
        let cleanups = self.fleet.cleanups.iter().map(|it| match &it.owner {
            Some(owner) => (it.health.state, why(owner.target()), owner.namespace.as_deref()),
            None => (it.health.state, format!("why cleanuppolicy/{}", it.policy), None),
        });
        let all = rollouts.chain(members).chain(syncs).chain(cleanups).filter(|(state, ..)| *state <= State::Waiting);
        // Every namespace's status shows the hub-wide objects, which may be someone else's to mend.
        let worst = all.min_by_key(|(state, _, namespace)| (*state == State::Waiting, namespace.is_none(), *state));
        let step = |(_, words, namespace): (_, String, _)| self.advice.hubtender(&words, namespace);
        worst.map(|worst| Line::toned(Tone::Strong, "next: ").plain(step(worst))).into_iter().collect()
    }
}

fn words(text: &str) -> Vec<String> {
    text.split(' ').map(Into::into).collect()
}

/// The cell that all the members have in a column, or `mixed` if they differ.
fn common_cell(rows: &[&MemberSummary], column: impl Fn(&MemberSummary) -> Line) -> Line {
    let first = column(rows[0]);
    if rows.iter().all(|row| column(row) == first) { first } else { Line::toned(Tone::Faint, "mixed") }
}

#[cfg(test)]
mod tests {
    use testbed::cli::assert_snapshot;

    use super::*;
    use crate::{
        cli::output::render,
        rules::selector::Selector,
        view::fleet::{Snapshot, samples},
    };

    fn shown(snapshot: &Snapshot, namespace: Option<&str>, is_wide: bool) -> String {
        let fleet = Fleet::of(snapshot, &Selector::default(), samples::now());
        let advice = samples::advice();
        render(&FleetText { fleet: &fleet, namespace, is_wide, now: samples::now(), advice: &advice }.lines(), false)
    }

    #[test]
    fn three_members_get_a_row_each() {
        assert_snapshot("status/3-members", &shown(&samples::fleet(3, 1), Some("fleet"), false));
    }

    #[test]
    fn a_thousand_members_fit_on_a_screen() {
        let text = shown(&samples::fleet(1000, 1), Some("fleet"), false);
        assert!(text.lines().count() <= 24, "{text}");
        assert_snapshot("status/1000-members", &text);
    }

    #[test]
    fn many_deliveries_are_counted_in_one_column() {
        assert_snapshot("status/many-deliveries", &shown(&samples::fleet(1000, 20), None, false));
    }

    #[test]
    fn wide_leaves_out_no_member() {
        let text = shown(&samples::fleet(1000, 1), Some("fleet"), true);
        assert_eq!(text.lines().filter(|line| line.starts_with("edge-")).count(), 1000);
    }

    #[test]
    fn the_json_stays_as_released() {
        let fleet = Fleet::of(&samples::fleet(3, 1), &Selector::default(), samples::now());
        assert_snapshot("status/3-members-json", &(serde_json::to_string_pretty(&fleet).unwrap() + "\n"));
    }
}
