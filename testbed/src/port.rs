//! Loopback ports that stay ours until a child process gets round to binding them.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, bail};
use tokio::net::TcpSocket;

// Below Linux's ephemeral range, so that no outgoing connection takes a reserved port.
const FIRST: u32 = 12_000;
const COUNT: u32 = 20_000;

/// A TCP port on loopback that no other testbed on this machine will pick while this value lives.
///
/// The lock is the UDP port of the same number, which the kernel releases however the process ends.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    _lock: UdpSocket,
}

impl Port {
    /// Reserves a port that nothing listens on.
    pub fn reserve() -> Result<Self> {
        static TRIED: AtomicU32 = AtomicU32::new(0);
        let start = std::process::id().wrapping_mul(211) % COUNT;
        for _ in 0..COUNT {
            let number = FIRST + (start + TRIED.fetch_add(1, Ordering::Relaxed)) % COUNT;
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, u16::try_from(number)?));
            if let Ok(lock) = UdpSocket::bind(address)
                && is_free(address)
            {
                return Ok(Self { address, _lock: lock });
            }
        }
        bail!("no free loopback port from {FIRST} to {}", FIRST + COUNT)
    }

    /// `127.0.0.1` and the port.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// Binds without listening. A child that another thread spawns meanwhile holds a copy of the socket until it execs, and
/// a listening copy would make the caller's own bind fail.
fn is_free(address: SocketAddr) -> bool {
    TcpSocket::new_v4().is_ok_and(|socket| socket.set_reuseaddr(true).is_ok() && socket.bind(address).is_ok())
}
