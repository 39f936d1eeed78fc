//! The guest's only neighbour. Pure: frames in, frames and decoded lines out.
use std::{net::Ipv4Addr, time::Duration};
/// Starts the line of each frame that the guest sent.
pub(crate) const FROM_GUEST: &str = "guest> ";
/// Starts the line of each frame that the peer sent.
pub(crate) const FROM_PEER: &str = "peer> ";
/// The card's address. The peer is 10.0.2.2, and its DHCP gives 10.0.2.15.
pub(crate) const GUEST_MAC: &str = "52:54:00:12:34:56";
#[derive(Default)]
pub(crate) struct Peer {}
impl Peer {
    /// Takes a frame from the guest at guest time `now`, and returns the frames to give it.
    pub(crate) fn receive(&mut self, frame: &[u8], now: Duration) -> Vec<Vec<u8>> {
        todo!()
    }
    /// Starts, or tries again, a ping (ARP first), and returns the frames to give the guest.
    pub(crate) fn ping(&mut self, address: Ipv4Addr, now: Duration) -> Vec<Vec<u8>> {
        todo!()
    }
    /// `Ok` once the last ping has a right answer; else how far it got.
    pub(crate) fn ping_result(&self) -> Result<(), String> {
        todo!()
    }
    /// Sends a datagram to the guest's address, and returns the frames to give it.
    pub(crate) fn send_udp(&mut self, port: u16, payload: &[u8], now: Duration) -> Vec<Vec<u8>> {
        todo!()
    }
    /// The lines since the last call, bounded in number.
    pub(crate) fn take_lines(&mut self) -> Vec<String> {
        todo!()
    }
    /// Whether the line of some faultless frame from the guest matches.
    pub(crate) fn guest_sent(&self, pattern: &regex::Regex) -> bool {
        todo!()
    }
    /// The first fault in a frame from the guest, as a sentence that says what to change.
    pub(crate) fn first_fault(&self) -> Option<&str> {
        todo!()
    }
    /// Frames from the guest and frames to it, so far.
    pub(crate) fn counts(&self) -> (usize, usize) {
        todo!()
    }
    /// All frames so far as a pcap file, bounded in size.
    pub(crate) fn pcap(&self) -> anyhow::Result<Vec<u8>> {
        todo!()
    }
}
