//! The process itself: flags, probes, certificates, logs, restarts, and CRDs that come and go.

mod lifecycle;
mod settings;
