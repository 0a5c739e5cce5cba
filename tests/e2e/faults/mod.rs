//! The seeded fault run, which docs/faults.md describes.
//!
//! It goes in rounds. In each, users change the fleet while requests fail and blows strike; then the faults stop, and
//! everything must converge with no further help.

mod blows;
mod footprint;
mod judge;
mod model;
mod replicas;
mod secrecy;
mod stage;
mod users;

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use testbed::Fault;

use self::blows::{Blow, Deck};
use self::judge::Judge;
use self::model::{HUB, Model, SITES, Write};
use self::replicas::Replicas;
use self::stage::Stage;

const DEFAULT_SEED: u64 = 1;
const FAULT_RATE: f64 = 0.15;
/// The pace of the users.
const BETWEEN_CHANGES: Duration = Duration::from_millis(150);
const CHANGES_IN_A_ROUND: usize = 60;
/// A shorter run is all warm-up.
const FLAT_FROM: Duration = Duration::from_mins(10);

struct Run {
    stage: Stage,
    model: Model,
    judge: Judge,
    rng: Rng,
    deck: Deck,
    struck: BTreeMap<Blow, usize>,
    rounds: usize,
    slowest_convergence: Duration,
}

#[test]
fn a_fleet_under_faults_converges_deletes_only_what_was_asked_and_shows_no_secret() {
    let setting = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let seed = setting("FAULTS_SEED").map_or(DEFAULT_SEED, |seed| seed.parse().expect("FAULTS_SEED is a number"));
    let length =
        setting("FAULTS_LENGTH").map(|text| humantime::parse_duration(&text).expect("FAULTS_LENGTH is a time"));
    let length = length.unwrap_or_default();
    println!("FAULTS_SEED={seed}");
    let (mut run, replicas) = Run::start(seed);

    // First leaders come and go: two rounds, and one more for every five minutes.
    let mut endings = Deck::of(&Blow::ENDING_A_TERM);
    for _ in 0..2 + length.as_secs() / 300 {
        let ending = endings.deal(&mut run.rng);
        run.round(&replicas, Some(ending));
    }

    // Then one leads throughout, since a new term would sweep a leak away. Its Lease outlasts a restart of the hub.
    let lasting = Replicas::start(&run.stage, "5m");
    replicas.stop();
    let (leader, started, mut samples) = (lasting.roles().0, Instant::now(), Vec::new());
    loop {
        run.round(&lasting, None);
        if cfg!(target_os = "linux") {
            samples.push(footprint::sample(leader));
            println!("  resident MiB, tasks, sockets: {:.1?}", samples[samples.len() - 1]);
        }
        if started.elapsed() >= length {
            break;
        }
    }
    run.sum_up();
    if length >= FLAT_FROM {
        assert_eq!(lasting.terms(), 1, "one term must last for the footprint to mean anything");
        println!("{}", footprint::flatness(&samples).unwrap_or_else(|growth| panic!("not flat: {growth}")));
    }
    lasting.stop();
}

impl Run {
    fn start(seed: u64) -> (Self, Replicas) {
        let mut rng = Rng::with_seed(seed);
        let stage = Stage::start(&mut rng);
        let replicas = Replicas::start(&stage, "15s");
        stage.installed.capi.wait_for_admission(stage.plane(HUB).api());
        let (mut model, writes) = Model::new(&mut rng);
        let (mut judge, refusals) = (Judge::default(), stage.ask_for_the_impossible());
        judge.permit(&mut model);
        model::syncs().map(|sync| Write::Apply(HUB, sync)).iter().chain(&writes).for_each(|write| stage.ask(write));
        judge.converge(&stage, &mut model, refusals);
        let (deck, struck) = (Deck::of(&Blow::OTHERS), BTreeMap::new());
        (Self { stage, model, judge, rng, deck, struck, rounds: 0, slowest_convergence: Duration::ZERO }, replicas)
    }

    fn round(&mut self, replicas: &Replicas, ending: Option<Blow>) {
        let mut blows: Vec<_> = [(); 2].map(|()| self.deck.deal(&mut self.rng)).into_iter().chain(ending).collect();
        self.rng.shuffle(&mut blows);
        self.rounds += 1;
        println!("round {}: {blows:?}", self.rounds);
        self.stage.saboteurs.iter().for_each(|saboteur| saboteur.set_fault_rate(FAULT_RATE));
        self.storm(replicas, &blows);
        self.stage.saboteurs.iter().for_each(|saboteur| saboteur.set_fault_rate(0.0));
        blows.into_iter().for_each(|blow| *self.struck.entry(blow).or_default() += 1);

        self.stage.note("calm");
        let calm = Instant::now();
        replicas.check();
        replicas.roles();
        self.judge.converge(&self.stage, &mut self.model, Vec::new());
        self.slowest_convergence = self.slowest_convergence.max(calm.elapsed());
        println!("  converged in {:.1?}", calm.elapsed());
        replicas.check();
    }

    /// Makes the round's changes while another thread strikes the blows. Each blow has its share of the changes: it
    /// falls on a change that the seed picks, and the next share waits until it is over.
    fn storm(&mut self, replicas: &Replicas, blows: &[Blow]) {
        let Self { stage, model, judge, rng, .. } = self;
        let share = CHANGES_IN_A_ROUND / blows.len();
        for blow in blows {
            let (falls_on, mut own_rng) = (rng.usize(..share / 2), rng.fork());
            let mut change = || {
                let writes = model.step(rng);
                judge.permit(model);
                writes.iter().for_each(|write| stage.ask(write));
            };
            let mut changes = |count| {
                for _ in 0..count {
                    thread::sleep(BETWEEN_CHANGES);
                    change();
                }
            };
            changes(falls_on + 1);
            thread::scope(|scope| {
                scope.spawn(|| blow.strike(stage, replicas, &mut own_rng));
                changes(share - falls_on - 1);
            });
        }
    }

    /// A fault that never fired has shown nothing.
    fn sum_up(&self) {
        println!("{} changes in {} rounds; blows: {:?}", self.rounds * CHANGES_IN_A_ROUND, self.rounds, self.struck);
        println!("slowest convergence: {:.1?}; deletes judged: {:?}", self.slowest_convergence, self.judge.deletes);
        for blow in Blow::ENDING_A_TERM.iter().chain(&Blow::OTHERS) {
            assert!(self.struck.contains_key(blow), "{blow:?} never struck");
        }
        for fault in Fault::RANDOM.into_iter().chain([Fault::Unauthorized]) {
            let counts: Vec<_> = self.stage.saboteurs.iter().map(|saboteur| saboteur.injected(fault)).collect();
            println!("{fault:?} in {SITES:?}: {counts:?}");
            assert!(counts[HUB] > 0 || fault == Fault::Unauthorized, "{fault:?} never fired on the hub");
            assert!(counts[HUB + 1..].iter().sum::<u64>() > 0, "{fault:?} never fired in a member");
        }
        assert!(self.judge.deletes.iter().sum::<usize>() > 0, "the audit logs show no delete at all");
    }
}
