//! `hubtender rollout`: follow a Delivery's rollout, list its revisions, approve what waits, and roll back.
//!
//! Its only writes are the Delivery's annotations, each under a version check on the status that it was decided from.

mod requests;

use super::{
    exit::{Failure, Outcome},
    flags::NamespaceArgs,
    hub::HubArgs,
    target::Target,
};
use crate::{
    api::{Key, Kind, Object, delivery::DELIVERY},
    runtime::Client,
    view::{
        lookup::{fetch, required},
        rollout::{history, status},
    },
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each stage's progress, and wait until the rollout is done or has failed
    Status(status::Args),
    /// List the stored revisions, and how many members have each
    History(history::Args),
    /// Let the current revision enter a manual stage, or carry out a held prune
    Approve(requests::ApproveArgs),
    /// Go back to an earlier revision until the sources change
    Undo(requests::UndoArgs),
}

pub async fn run(command: Command) -> Outcome {
    match command {
        Command::Status(args) => status::run(args).await,
        Command::History(args) => history::run(args).await,
        Command::Approve(args) => requests::approve(args).await,
        Command::Undo(args) => requests::undo(args).await,
    }
}

#[derive(clap::Args)]
pub struct DeliveryArgs {
    /// The Delivery, as NAME or delivery/NAME
    #[arg(value_name = "DELIVERY")]
    delivery: String,
    #[command(flatten)]
    namespace: NamespaceArgs,
    #[command(flatten)]
    pub hub: HubArgs,
}

/// Where a Delivery is.
pub struct Located {
    pub hub: Client,
    pub kind: Kind,
    pub key: Key,
}

impl DeliveryArgs {
    pub async fn locate(&self) -> Result<Located, Failure> {
        let name = match self.delivery.contains('/') {
            true => self.delivery.parse::<Target>().map_err(Failure::Usage)?.name_of(&DELIVERY)?.to_owned(),
            false => self.delivery.clone(),
        };
        let hub = self.hub.connect().await?;
        let (kind, key) = (required(&hub.client, &DELIVERY).await?, Key::new(self.namespace.on(&hub), name));
        Ok(Located { hub: hub.client, kind, key })
    }
}

impl Located {
    pub async fn read(&self) -> Result<Object, Failure> {
        Ok(fetch(&self.hub, &self.kind, &self.key.namespace, &self.key.name).await?)
    }
}
