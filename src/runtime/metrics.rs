//! Prometheus metrics. Each is registered on first use, and label values come from small closed sets.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock, Weak},
};

use parking_lot::Mutex;
use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

pub type Labels<const N: usize, V = &'static str> = [(&'static str, V); N];
pub type Counters<const N: usize, V = &'static str> = LazyLock<Family<Labels<N, V>, Counter>>;
pub type Gauges<const N: usize> = LazyLock<Family<Labels<N>, Gauge>>;
pub type Timings = LazyLock<Family<Labels<1>, Histogram>>;

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(|| Mutex::new(Registry::with_prefix("hubtender")));

// The exported names call a reconcile a "pass". Dashboards depend on them.
pub(super) static RECONCILES: Counters<2> = LazyLock::new(|| register("passes", "Passes, by runner and result"));
pub(super) static RECONCILE_SECONDS: Timings =
    LazyLock::new(|| timings("pass_duration_seconds", "Time taken by a pass"));
static QUEUE_DEPTH: Gauges<1> = LazyLock::new(|| register("queue_depth", "Keys that are due and wait for a pass"));
pub(super) static WATCH_FAILURES: Counters<1, String> =
    LazyLock::new(|| register("watch_failures", "Lists and watches that failed"));
static API_CALLS: LazyLock<Family<ApiCall, Counter>> =
    LazyLock::new(|| register("api_requests", "Requests to API servers; code 0 is no answer"));
static TASKS: LazyLock<Gauge> = LazyLock::new(|| register("tasks", "Async tasks that are alive"));

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct ApiCall {
    cluster: &'static str,
    method: &'static str,
    code: u16,
}

type Depth = dyn Fn() -> usize + Send + Sync;

/// The queues of each runner name. They are measured at each scrape, since a key comes due without any event.
static QUEUES: Mutex<BTreeMap<&'static str, Vec<Weak<Depth>>>> = Mutex::new(BTreeMap::new());

/// Adds a queue to the depth of `runner`, until the result is dropped.
pub(super) fn track_queue(runner: &'static str, depth: impl Fn() -> usize + Send + Sync + 'static) -> Arc<Depth> {
    let depth: Arc<Depth> = Arc::new(depth);
    let mut all = QUEUES.lock();
    let queues = all.entry(runner).or_default();
    queues.retain(|queue| queue.strong_count() > 0);
    queues.push(Arc::downgrade(&depth));
    depth
}

pub(super) fn count_api_call(cluster: &'static str, method: &http::Method, code: u16) {
    let method =
        ["GET", "PATCH", "PUT", "POST", "DELETE"].into_iter().find(|it| method.as_str() == *it).unwrap_or("other");
    API_CALLS.get_or_create(&ApiCall { cluster, method, code }).inc();
}

/// Adds a metric under the `hubtender_` prefix. A counter's name gets `_total` appended.
pub fn register<M: Metric + Clone + Default>(name: &str, help: &str) -> M {
    let metric = M::default();
    REGISTRY.lock().register(name, help, metric.clone());
    metric
}

/// Adds a histogram for times from a millisecond to a minute.
pub fn timings(name: &str, help: &str) -> Family<Labels<1>, Histogram> {
    let constructor: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 4.0, 9));
    let family = Family::new_with_constructor(constructor);
    REGISTRY.lock().register(name, help, family.clone());
    family
}

/// All metrics, in the OpenMetrics text format.
pub fn render() -> String {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        TASKS.set(i64::try_from(runtime.metrics().num_alive_tasks()).unwrap_or(i64::MAX));
    }
    // The lock is held to the end, so that another scrape cannot replace these depths before they are encoded.
    let all = QUEUES.lock();
    for (runner, queues) in all.iter() {
        let due: usize = queues.iter().filter_map(Weak::upgrade).map(|depth| depth()).sum();
        QUEUE_DEPTH.get_or_create(&[("runner", *runner)]).set(i64::try_from(due).unwrap_or(i64::MAX));
    }
    let mut text = String::new();
    // Writing to a String cannot fail.
    let _ = prometheus_client::encoding::text::encode(&mut text, &REGISTRY.lock());
    text
}

/// Adds one to a gauge, and subtracts it on drop.
pub struct GaugeGuard(Gauge);

impl GaugeGuard {
    pub fn new(gauge: Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for GaugeGuard {
    fn drop(&mut self) {
        self.0.dec();
    }
}
