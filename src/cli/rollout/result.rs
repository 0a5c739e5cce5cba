//! Words the result of a request on a Delivery.

use crate::{
    cli::{
        exit::{Exit, Failure, Outcome},
        output::{self, Line},
    },
    view::rollout::DeliveryHandle,
};

pub fn confirm(handle: &DeliveryHandle, message: &str, details: Vec<Line>, is_dry_run: bool) -> Outcome {
    let title = format!("Delivery {}: {message}{}", handle.key, if is_dry_run { " (dry run)" } else { "" });
    output::print(&[vec![title.into()], details].concat())?;
    Ok(Exit::Success)
}

pub fn refusal(handle: &DeliveryHandle, cause: &str) -> Failure {
    handle.refusal(cause).into()
}
