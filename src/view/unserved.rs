//! How the commands describe an inventory in a member that no Delivery serves.

use super::{
    advice::quoted,
    finding::{Finding, Level},
    wording::some_of,
};
use crate::api::member::{DEFAULT_INVENTORY_NAMESPACE, UnservedInventory};

/// One line for all of a Member's unserved inventories.
pub fn summary(all: &[UnservedInventory]) -> String {
    let names: Vec<_> = all.iter().map(|it| format!("delivery/{}", it.delivery)).collect();
    format!("it has an inventory that no Delivery serves, so nothing repairs the objects of {}", some_of(&names, 3))
}

/// `holder` names the members that have the inventory.
pub fn finding(holder: &str, UnservedInventory { delivery, secret, namespace, .. }: &UnservedInventory) -> Finding {
    let problem =
        format!("no Delivery serves the inventory of delivery/{delivery} in {holder}, so nothing repairs its objects");
    Level::Warning.says(problem).next(format!(
        "bring that Delivery to this hub, with its sources and revisions; or, to leave the objects unmanaged, run in \
         the member: kubectl delete secret {} -n {}",
        quoted(secret),
        quoted(namespace.as_deref().unwrap_or(DEFAULT_INVENTORY_NAMESPACE))
    ))
}
