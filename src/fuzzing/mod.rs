//! Fuzz targets for the code that reads outside data. Each panics if a property that must hold for any input is broken.
//!
//! `make fuzz` runs them, and `make test` replays `fuzz/seeds`. No other build has this module.

mod access;
mod archive;
mod choices;
mod delivery;
mod expression;
mod helm;
mod kubeconfig;
mod payload;
mod readers;
mod remote;
mod review;

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// Seeds hold this text where a secret would be, so that a target can check that no message shows it.
const SECRET_MARKER: &str = "hunter2";

/// It has no I/O driver, so nothing on it can open a connection.
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().expect("a runtime"));

/// Checks one input, and says whether the reader accepted it.
pub type Target = fn(&[u8]) -> bool;

/// The targets, each named as its folder of seeds.
pub const TARGETS: [(&str, Target); 10] = [
    ("review", review::check),
    ("payload", payload::check),
    ("expression", expression::check),
    ("kubeconfig", kubeconfig::check),
    ("archive", archive::check_tar),
    ("pack", archive::check_pack),
    ("remote", remote::check),
    ("access", access::check),
    ("helm", helm::check),
    ("delivery", delivery::check),
];

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    /// A seed that is no longer accepted would leave the properties behind it unchecked.
    #[test]
    fn every_seed_keeps_the_properties_and_is_refused_only_if_its_name_says_so() {
        for (name, target) in super::TARGETS {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(name);
            let seeds: Vec<_> = fs::read_dir(folder).unwrap().map(Result::unwrap).collect();
            assert!(!seeds.is_empty(), "{name} has no seeds");
            for seed in seeds {
                println!("{}", seed.path().display());
                let is_refused = seed.file_name().to_string_lossy().starts_with("refused-");
                assert_eq!(target(&fs::read(seed.path()).unwrap()), !is_refused);
            }
        }
    }
}
