//! `hubtender crds`: prints hubtender's CustomResourceDefinitions as YAML.

use super::{
    exit::{Exit, Outcome},
    output,
};

pub fn print() -> Outcome {
    for definition in crate::api::definitions() {
        output::print_verbatim(&format!("---\n{}", serde_saphyr::to_string(&definition)?))?;
    }
    Ok(Exit::Success)
}
