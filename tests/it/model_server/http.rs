//! A loopback port, and the reading of one HTTP request from it.

use std::io::{self, BufRead, BufReader, Read};
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener, TcpStream};
use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, SocketFlags, SocketType};
use serde_json::Value;

/// A port that no other test can be given, even while nothing listens on it.
pub struct Port {
    address: SocketAddrV4,
    _reservation: OwnedFd,
}

impl Port {
    /// It refuses every connection.
    pub fn closed() -> Self {
        let socket = bound(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0));
        Self { address: rustix::net::getsockname(&socket).unwrap().try_into().unwrap(), _reservation: socket }
    }

    pub fn listen(&self) -> TcpListener {
        let socket = bound(self.address);
        rustix::net::listen(&socket, 64).unwrap();
        socket.into()
    }

    pub fn address(&self) -> String {
        self.address.to_string()
    }
}

fn bound(address: SocketAddrV4) -> OwnedFd {
    let socket = rustix::net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None).unwrap();
    rustix::net::sockopt::set_socket_reuseaddr(&socket, true).unwrap();
    rustix::net::bind(&socket, &address).unwrap();
    socket
}

#[derive(Clone, Debug)]
pub struct Received {
    pub path: String,
    pub authorization: Option<String>,
    /// Null if there is none, or it is no JSON.
    pub body: Value,
}

impl Received {
    pub(super) fn read(stream: &TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream);
        if !reader.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
            return Err(io::Error::other("not HTTP"));
        }
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let header = |wanted: &str| {
            let mut headers = head.iter().filter_map(|line| line.split_once(": "));
            headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.to_owned())
        };
        let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        Ok(Self {
            path: head[0].split(' ').nth(1).unwrap_or_default().to_owned(),
            authorization: header("authorization"),
            body: serde_json::from_slice(&body).unwrap_or_default(),
        })
    }

    pub fn is_chat(&self) -> bool {
        self.path.ends_with("/chat/completions")
    }
}
