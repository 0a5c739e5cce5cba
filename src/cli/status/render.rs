//! The fleet as text. Its height does not grow with the fleet: past a screenful, members that stand alike share a row.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::{
    api::Key,
    cli::output::{Line, Table, Tone},
    view::{
        finding::Advice,
        fleet::{Fleet, MemberSummary, PayloadKind, RolloutSummary, State, Status},
        wording::{counted, relative},
    },
};

const ROWS_SHOWN: usize = 12;
/// With more sets and Deliveries than this, one column counts them.
const COLUMNS_SHOWN: usize = 5;

pub struct View<'a> {
    pub fleet: &'a Fleet,
    /// Empty for all.
    pub namespace: &'a str,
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

fn word(state: State) -> Line {
    Line::toned(tone(state), format!("{state:?}"))
}

fn cell(standing: Option<&Status>) -> Line {
    let Some(Status { state, .. }) = standing else { return Line::toned(Tone::Faint, "-") };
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

impl View<'_> {
    pub fn lines(&self) -> Vec<Line> {
        let warning = |text| Line::toned(Tone::Warn, "warning: ").plain(text);
        let head = self.fleet.warnings.iter().map(warning).chain([self.headline()]).collect();
        let sections = [head, self.members(), self.spreads(), self.syncs(), self.cleanups(), self.next_step()];
        sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join(&Line::default())
    }

    fn headline(&self) -> Line {
        let place = if self.namespace.is_empty() { "all namespaces" } else { self.namespace };
        let members = &self.fleet.members;
        let mut line = Line::toned(Tone::Strong, format!("{} in {place}", counted(members.len(), "member")));
        for (index, alike) in members.chunk_by(|a, b| a.standing.state == b.standing.state).enumerate() {
            let state = alike[0].standing.state;
            let text = if state == State::Attention { "to attend to".into() } else { format!("{state:?}") };
            let lead = if index == 0 { ": " } else { ", " };
            line = line.plain(lead).with(tone(state), format!("{} {}", alike.len(), text.to_lowercase()));
        }
        if members.is_empty() && !self.namespace.is_empty() {
            line = line.plain("; -A looks in every namespace");
        }
        line
    }

    fn name(&self, namespace: &str, name: &str) -> String {
        Key::new(if self.namespace.is_empty() { namespace } else { "" }, name).to_string()
    }

    fn table(&self, headings: Vec<String>, rows: Vec<Vec<Line>>) -> Vec<Line> {
        if rows.is_empty() {
            return Vec::new();
        }
        let limit = if self.is_wide { usize::MAX } else { ROWS_SHOWN };
        let (mut table, rest) = (Table::new(headings), rows.len().saturating_sub(limit));
        rows.into_iter().take(limit).for_each(|row| table.row(row));
        let more = format!("and {}, none worse; -o wide shows all", counted(rest, "more row"));
        table.lines().into_iter().chain((rest > 0).then(|| Line::toned(Tone::Faint, more))).collect()
    }

    fn members(&self) -> Vec<Line> {
        let cells = self.fleet.members.iter().flat_map(MemberSummary::all_cells);
        let columns: BTreeSet<_> = cells.map(|(carrier, name, _)| (carrier, name)).collect();
        let is_matrix = self.is_wide || columns.len() <= COLUMNS_SHOWN;
        let mut headings = words("MEMBER STATE VERSION");
        if is_matrix {
            headings.extend(columns.iter().map(|(carrier, name)| match carrier {
                PayloadKind::Set if columns.contains(&(PayloadKind::Delivery, name)) => carrier.target(name),
                _ => (*name).into(),
            }));
        } else {
            headings.push("READY".into());
        }
        headings.push("CAUSE".into());
        let row = |alike: Vec<&MemberSummary>| {
            let first = alike[0];
            let mut name = Line::from(self.name(&first.namespace, &first.name));
            if alike.len() > 1 {
                name = name.with(Tone::Strong, format!(" +{}", alike.len() - 1));
            }
            let version = shared(&alike, |row| row.version.as_deref().unwrap_or("-").into());
            let mut line = vec![name, word(first.standing.state), version];
            if is_matrix {
                let column =
                    |(carrier, name): &(PayloadKind, &str)| shared(&alike, |row| cell(row.cells(*carrier).get(*name)));
                line.extend(columns.iter().map(column));
            } else {
                line.push(shared(&alike, |row| {
                    let ready = row.all_cells().filter(|(_, _, cell)| cell.state == State::Ready).count();
                    format!("{ready}/{}", row.all_cells().count()).into()
                }));
            }
            line.push(first.standing.message.as_str().into());
            line
        };
        self.table(headings, self.groups().into_iter().map(row).collect())
    }

    /// Worst first, and within a state the commonest cause first.
    fn groups(&self) -> Vec<Vec<&MemberSummary>> {
        let members = &self.fleet.members;
        if self.is_wide || members.len() <= ROWS_SHOWN {
            return members.iter().map(|row| vec![row]).collect();
        }
        let mut groups = BTreeMap::<_, Vec<&MemberSummary>>::new();
        members.iter().for_each(|row| groups.entry((row.standing.state, &row.standing.reason)).or_default().push(row));
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|alike| (alike[0].standing.state, usize::MAX - alike.len()));
        groups
    }

    fn worst_spreads(&self) -> Vec<(PayloadKind, &RolloutSummary)> {
        let of = |carrier| self.fleet.spreads(carrier).iter().map(move |spread| (carrier, spread));
        let mut spreads: Vec<_> = PayloadKind::BOTH.into_iter().flat_map(of).collect();
        spreads.sort_by_key(|(_, spread)| spread.standing.state);
        spreads
    }

    fn spreads(&self) -> Vec<Line> {
        let rows = self.worst_spreads().into_iter().map(|(carrier, spread)| {
            vec![
                carrier.target(&self.name(&spread.namespace, &spread.name)).into(),
                word(spread.standing.state),
                format!("{}/{}", spread.ready, spread.members).into(),
                spread.stage.as_deref().unwrap_or("-").into(),
                spread.standing.message.as_str().into(),
            ]
        });
        self.table(words("DELIVERS STATE READY STAGE CAUSE"), rows.collect())
    }

    fn syncs(&self) -> Vec<Line> {
        let rows = self.fleet.syncs.iter().map(|sync| {
            let counts = [sync.synced, sync.pending, sync.failing, sync.orphans].map(|count| count.to_string().into());
            let head = [sync.name.as_str().into(), word(sync.standing.state)];
            head.into_iter().chain(counts).chain([sync.standing.message.as_str().into()]).collect()
        });
        self.table(words("SYNC STATE SYNCED PENDING FAILING ORPHANS CAUSE"), rows.collect())
    }

    fn cleanups(&self) -> Vec<Line> {
        let rows = self.fleet.cleanups.iter().map(|cleanup| {
            let owner = cleanup.owner.as_ref();
            let owner = owner.map(|it| format!("{}/{}", it.kind.to_lowercase(), Key::new(&it.namespace, &it.name)));
            let deadline = cleanup.deadline.as_ref().and_then(|deadline| deadline.parse().ok());
            vec![
                owner.as_deref().unwrap_or("-").into(),
                word(cleanup.standing.state),
                cleanup.policy.as_str().into(),
                deadline.map_or("-".into(), |deadline| relative(deadline, self.now)).into(),
                cleanup.standing.message.as_str().into(),
            ]
        });
        self.table(words("LEAVING STATE POLICY CLEANUP CAUSE"), rows.collect())
    }

    /// `why` for the worst thing. Among equals a set or Delivery, since it covers many members.
    fn next_step(&self) -> Vec<Line> {
        let spreads = self.worst_spreads().into_iter();
        let spreads = spreads.map(|(carrier, it)| (it.standing.state, carrier.target(&it.name), it.namespace.as_str()));
        let members = self.fleet.members.iter().take(1);
        let members = members.map(|it| (it.own.state, format!("member/{}", it.name), it.namespace.as_str()));
        let syncs = self.fleet.syncs.iter().map(|it| (it.standing.state, format!("childsync/{}", it.name), ""));
        let cleanups = self.fleet.cleanups.iter().map(|it| match &it.owner {
            Some(owner) => (it.standing.state, owner.target(), &*owner.namespace),
            None => (it.standing.state, format!("cleanuppolicy/{}", it.policy), ""),
        });
        let worst = spreads.chain(members).chain(syncs).chain(cleanups).min_by_key(|(state, ..)| *state);
        let step = |(_, target, namespace)| self.advice.hubtender(&format!("why {target}"), namespace);
        let worst = worst.filter(|(state, ..)| *state <= State::Waiting);
        worst.map(|worst| Line::toned(Tone::Strong, "next: ").plain(step(worst))).into_iter().collect()
    }
}

fn words(text: &str) -> Vec<String> {
    text.split(' ').map(Into::into).collect()
}

/// What all the rows have in a column, if they agree.
fn shared(rows: &[&MemberSummary], column: impl Fn(&MemberSummary) -> Line) -> Line {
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

    fn shown(seen: &Snapshot, namespace: &str, is_wide: bool) -> String {
        let (fleet, advice) = (Fleet::of(seen, &Selector::default(), samples::now()), samples::advice());
        render(&View { fleet: &fleet, namespace, is_wide, now: samples::now(), advice: &advice }.lines(), false)
    }

    #[test]
    fn three_members_get_a_row_each() {
        assert_snapshot("status/3-members", &shown(&samples::fleet(3, 1), "fleet", false));
    }

    #[test]
    fn a_thousand_members_fit_on_a_screen() {
        let text = shown(&samples::fleet(1000, 1), "fleet", false);
        assert!(text.lines().count() <= 24, "{text}");
        assert_snapshot("status/1000-members", &text);
    }

    #[test]
    fn many_deliveries_are_counted_in_one_column() {
        assert_snapshot("status/many-deliveries", &shown(&samples::fleet(1000, 20), "", false));
    }

    #[test]
    fn wide_leaves_out_no_member() {
        let text = shown(&samples::fleet(1000, 1), "fleet", true);
        assert_eq!(text.lines().filter(|line| line.starts_with("edge-")).count(), 1000);
    }

    #[test]
    fn the_json_stays_as_released() {
        let fleet = Fleet::of(&samples::fleet(3, 1), &Selector::default(), samples::now());
        assert_snapshot("status/3-members-json", &(serde_json::to_string_pretty(&fleet).unwrap() + "\n"));
    }
}
