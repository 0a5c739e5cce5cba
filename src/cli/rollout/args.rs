//! The arguments that name a Delivery, which every rollout command takes.

use crate::{
    api::{Key, delivery::DELIVERY},
    cli::{exit::Failure, flags::NamespaceArgs, hub::HubArgs, target::Target},
    view::rollout::DeliveryHandle,
};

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

impl DeliveryArgs {
    pub async fn connect(&self) -> Result<DeliveryHandle, Failure> {
        let name = match self.delivery.contains('/') {
            true => self.delivery.parse::<Target>().map_err(Failure::Usage)?.name_of(&DELIVERY)?.to_owned(),
            false => self.delivery.clone(),
        };
        let hub = self.hub.connect().await?;
        let key = Key::new(self.namespace.resolve(&hub), name);
        Ok(DeliveryHandle::new(hub.client, key).await?)
    }
}
