//! One replica's work: every replica serves the webhooks, and the leader also registers them and runs the controllers.

use std::{sync::Arc, time::Duration};

use tokio::{net::TcpListener, sync::watch};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    admission::{self, Lookups, server::serve},
    cli::run::Args,
    controllers,
    registration::{Address, CaBundle, Entry, Installation, NamedKindEntries, ReconcileScope, Registration},
    runtime::{Backoff, Catalog, Client, election::Election},
    server::health::Readiness,
    tls::{self, CertificateResolver, RotationPolicy, SelfSigned, TlsError},
};

const START_RETRY: Backoff = Backoff { first: Duration::from_millis(200), cap: Duration::from_secs(5) };

pub struct Replica<'a> {
    pub args: &'a Args,
    pub hub: Client,
    pub installation: Installation,
    pub readiness: Readiness,
    /// Cancelled on a signal: the replica stops leading, and goes on serving.
    pub resign: CancellationToken,
    /// Cancelled after that: the servers drain.
    pub stop: CancellationToken,
    /// The servers and the release of the Lease, all of which must end before the process does.
    pub unfinished: TaskTracker,
}

impl Replica<'_> {
    /// Runs until dropped, unless it cannot start.
    pub async fn run(&self, webhooks: TcpListener) -> Result<(), TlsError> {
        let (args, resolver, ca_bundle) = (self.args, CertificateResolver::default(), CaBundle::default());
        let host = args.webhook_url.as_ref().map_or_else(|| self.installation.service_host(), |url| url.host.clone());
        let certificates = async {
            if let Some(directory) = &args.cert_dir {
                return tls::watch_directory(directory, &host, &resolver, &ca_bundle).await;
            }
            let policy = RotationPolicy { host, lifetime: args.cert_lifetime, overlap: args.cert_overlap };
            SelfSigned::new(&self.hub, self.installation.secret(), policy, &resolver, &ca_bundle).run().await
        };
        tokio::select! { never = certificates => match never {}, result = self.serve(webhooks, &resolver, &ca_bundle) => result }
    }

    async fn serve(
        &self,
        webhooks: TcpListener,
        resolver: &CertificateResolver,
        ca_bundle: &CaBundle,
    ) -> Result<(), TlsError> {
        let (args, hub, settings) = (self.args, &self.hub, self.args.settings());
        let acceptor = TlsAcceptor::from(resolver.server_config().await?);
        let (hooks, lookups) = (admission::hooks(&settings), Lookups::new(hub, &settings));
        let registration = self.registration(hooks.iter().filter_map(|hook| hook.entry.clone()).collect(), ca_bundle);
        let router = self.readiness.shedding(admission::router(hooks, &lookups));
        self.unfinished.spawn(serve(webhooks, Some(acceptor), router, self.stop.clone()));
        tracing::info!(version = env!("CARGO_PKG_VERSION"), name = self.installation.name, webhooks = %args.webhook_bind, http = %args.http_bind, "serving");
        if args.webhook_url.is_some() {
            self.reinstall().await;
        }

        let election = Election::new(hub, self.installation.lease(), args.leader_elect.then_some(args.lease_duration));
        let catalog = Catalog::new(hub);
        let term = async || {
            let entries = &registration.named_kind_entries;
            // An earlier term's are out of date, and with no controller to publish any there are none.
            entries.send_replace((!args.installation.runs("child-sync")).then(Vec::new));
            tokio::join!(
                registration.run(ReconcileScope::Entries),
                controllers::run(hub, &catalog, &settings, entries)
            );
        };
        let leading = self.unfinished.track_future(async {
            self.resign.run_until_cancelled(election.lead(term)).await;
            election.release().await;
        });
        let getting_ready = async {
            if args.webhook_url.is_some() {
                let mut is_written = registration.is_written.subscribe();
                tokio::select! { _ = is_written.wait_for(|is_written| *is_written) => {}, () = election.other_leader_observed() => {} }
            }
            self.readiness.begin();
        };
        tokio::join!(
            leading,
            getting_ready,
            registration.run(ReconcileScope::CaBundles),
            self.installation.watch_for_reinstall(hub),
            lookups.run_watches(&catalog),
        );
        Ok(())
    }

    fn registration(&self, entries: Vec<Entry>, ca_bundle: &CaBundle) -> Arc<Registration> {
        let url = self.args.webhook_url.as_ref().map(|url| Address::Url(url.url.clone()));
        Arc::new(Registration {
            hub: self.hub.clone(),
            installation: self.installation.clone(),
            address: url.unwrap_or(Address::Service(self.args.webhook_service_port)),
            entries,
            named_kind_entries: NamedKindEntries::default(),
            ca_bundle: ca_bundle.clone(),
            is_self_signed: self.args.cert_dir.is_none(),
            is_written: watch::Sender::default(),
        })
    }

    /// The hub may be down, or our rights may be on their way, when the process starts.
    async fn reinstall(&self) {
        let mut failures = 0_u32;
        while let Err(error) = self.installation.reinstall(&self.hub).await {
            tracing::warn!(%error, "cannot check the Lease; retrying");
            tokio::time::sleep(START_RETRY.delay(failures)).await;
            failures = failures.saturating_add(1);
        }
    }
}
