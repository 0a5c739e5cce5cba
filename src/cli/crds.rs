//! `hubtender crds`

use std::io::Write;

pub fn print() -> Result<(), Box<dyn std::error::Error>> {
    let mut out = std::io::stdout().lock();
    for definition in crate::api::definitions() {
        write!(out, "---\n{}", serde_saphyr::to_string(&definition)?)?;
    }
    Ok(())
}
