//! The small pieces that pages are made of.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use maud::{Markup, html};

use crate::{
    api::{
        Key,
        condition::{shortened, whole_seconds},
    },
    view::{
        advice::Advice,
        finding::{Finding, Level},
        fleet::{PayloadKind, State, Subject},
        wording::relative,
    },
    web::{links, shown::Board},
};

const MESSAGE_SHOWN: usize = 400;
const NAMES_SHOWN: usize = 8;
/// Long names are fewer: a list of them takes about this many bytes.
const NAMES_LENGTH: usize = 400;
const CAUSES_SHOWN: usize = 8;
/// How many more causes a finding has behind a disclosure.
const CAUSES_FOLDED: usize = 30;

/// The class that gives a state its colour and its symbol, and its value in a URL.
pub fn class(state: State) -> &'static str {
    match state {
        State::Failed => "failed",
        State::Unreachable => "unreachable",
        State::Attention => "attention",
        State::Waiting => "waiting",
        State::Progressing => "progressing",
        State::Paused => "paused",
        State::Ready => "ready",
    }
}

pub fn word(state: State) -> String {
    format!("{state:?}")
}

pub fn badge(state: State) -> Markup {
    labelled(state, &word(state))
}

/// A state's symbol beside other words.
pub fn labelled(state: State, label: &str) -> Markup {
    html! { span.badge.(class(state)) { (label) } }
}

pub fn brief(message: &str) -> String {
    shortened(message, MESSAGE_SHOWN)
}

/// `4,980`
pub fn number(count: usize) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", number(count / 1000), count % 1000) }
}

pub fn members(count: usize) -> String {
    format!("{} member{}", number(count), if count == 1 { "" } else { "s" })
}

pub fn clock(time: Timestamp) -> Markup {
    html! { time datetime=(whole_seconds(time)) { (time.strftime("%H:%M:%S UTC")) } }
}

pub fn when(time: Option<Timestamp>, now: Timestamp) -> Markup {
    html! {
        @if let Some(time) = time {
            time datetime=(whole_seconds(time)) title=(whole_seconds(time)) { (relative(time, now)) }
        }
        @else { "–" }
    }
}

pub fn kind_name(kind: PayloadKind) -> &'static str {
    if kind == PayloadKind::Set { "Set" } else { "Delivery" }
}

pub fn subject_kind(subject: &Subject) -> &'static str {
    match subject {
        Subject::Member(_) => "Member",
        Subject::Payload(kind, _) => kind_name(*kind),
        Subject::Sync(_) => "ChildSync",
    }
}

pub fn subject_link(board: &Board, subject: &Subject) -> Markup {
    html! { a.name href=(links::subject(subject)) { (board.name(subject.key())) } }
}

/// The first few of `count` members, and a link to `all` of them.
pub fn names(board: &Board, keys: impl IntoIterator<Item = Key>, count: usize, all: &str) -> Markup {
    let mut length = 0;
    let fits = |key: &Key| {
        length += key.namespace.len() + key.name.len();
        length <= NAMES_LENGTH
    };
    let keys: Vec<_> = keys.into_iter().take(NAMES_SHOWN).take_while(fits).collect();
    html! {
        span.names {
            @for key in &keys { a href=(links::member(key)) { (board.name(key)) } " " }
            @if count > keys.len() { a.more href=(all) { "and " (number(count - keys.len())) " more" } }
        }
    }
}

pub fn command(line: &str) -> Markup {
    html! { div.command { code { (line) } button.copy type="button" aria-live="polite" { "Copy" } } }
}

pub fn progress(done: usize, all: usize) -> Markup {
    html! { progress value=(done) max=(all.max(1)) aria-label={ (done) " of " (all) } {} }
}

pub fn panel(id: &str, title: &str, body: Markup) -> Markup {
    html! { section.panel #(id) { h2 { (title) } (body) } }
}

pub fn table(headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
            tbody { (rows) }
        } }
    }
}

/// The top of a page about one object.
pub fn heading(subject: &Subject, state: State, buttons: Markup) -> Markup {
    let Key { namespace, name } = subject.key();
    html! {
        div.heading {
            div {
                p.kind { (subject_kind(subject)) @if !namespace.is_empty() { " in " (namespace) } }
                h1 { (name) " " (badge(state)) }
            }
            div.buttons { (buttons) }
        }
    }
}

/// Content that is loaded after its page, again when `inputs` change, and at least `every` so many seconds.
pub fn part(id: &str, href: &str, inputs: impl Hash, every: u32) -> Markup {
    let mut stamp = DefaultHasher::new();
    (href, inputs).hash(&mut stamp);
    html! {
        div id={ (id) "-part" } data-part=(href) data-stamp=(stamp.finish()) data-every=(every) {
            p.loading { "Loading…" }
            noscript { a href=(href) { "Show" } }
        }
    }
}

/// Links to the neighbours of a page of rows. `page` counts from 1.
pub fn pager(page: usize, pages: usize, href: impl Fn(usize) -> String) -> Markup {
    html! {
        @if pages > 1 {
            nav.pager aria-label="More rows" {
                @if page > 1 { a.button rel="prev" href=(href(page - 1)) { "Previous" } }
                span { "Page " (page) " of " (pages) }
                @if page < pages { a.button rel="next" href=(href(page + 1)) { "Next" } }
            }
        }
    }
}

/// The rows of one page, that page's number, and the number of pages. A page that is not there gives the nearest.
pub fn paged<'a, T>(rows: &'a [T], size: usize, asked: Option<&str>) -> (&'a [T], usize, usize) {
    let pages = rows.len().div_ceil(size).max(1);
    let page = asked.and_then(|page| page.parse().ok()).unwrap_or(1).clamp(1, pages);
    (rows.chunks(size).nth(page - 1).unwrap_or_default(), page, pages)
}

/// The tree of `why` or `doctor`.
pub fn tree(finding: &Finding, advice: &Advice) -> Markup {
    html! { ul.tree { (branch(finding, advice, finding.causes.len().min(CAUSES_SHOWN * 2))) } }
}

fn branch(finding: &Finding, advice: &Advice, limit: usize) -> Markup {
    let class = match finding.level {
        Level::Problem => "failed",
        Level::Warning => "attention",
        Level::Waiting => "waiting",
        Level::Fine => "ready",
        Level::Note => "note",
    };
    let (shown, rest) = finding.causes.split_at(finding.causes.len().min(limit));
    let list = |causes: &[Finding]| html! { ul { @for cause in causes { (branch(cause, advice, CAUSES_SHOWN)) } } };
    html! {
        li {
            p.badge.(class) {
                span { span.unseen { (format!("{:?}: ", finding.level)) } (shortened(&finding.message, 1000)) }
            }
            @if !shown.is_empty() { (list(shown)) }
            @if !rest.is_empty() {
                details {
                    summary { "and " (number(rest.len())) " more" }
                    (list(&rest[..rest.len().min(CAUSES_FOLDED)]))
                    @if rest.len() > CAUSES_FOLDED { p.muted { "The command shows the rest, with -o wide." } }
                }
            }
            @if let Some((words, line)) = finding.next.as_ref().map(|step| advice.split(step)) {
                div.next {
                    @if !words.is_empty() { p { strong { "Next: " } (words) } }
                    @if let Some(line) = line { (command(line)) }
                }
            }
        }
    }
}
