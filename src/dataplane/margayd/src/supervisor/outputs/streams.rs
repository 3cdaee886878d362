//! The sockets of PCAP-over-IP outputs, which the recorder's sandbox does not let it make.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use margay_model::Config;
use margay_model::message::recorder::Endpoint;
use margay_os::net;
use rustix::io::Errno;
use socket2::{Domain, Socket, Type};

use crate::describe;

/// Listeners are held here, so that readers wait in the backlog while the recorder restarts.
#[derive(Default)]
pub struct StreamSockets(Vec<(Endpoint, Option<Rc<Socket>>)>);

impl StreamSockets {
    /// Those for `config`, which share with these every listener that stays.
    pub fn adapted(&self, config: &Config) -> Result<StreamSockets, String> {
        let mut next = StreamSockets::default();
        for endpoint in config.outputs.iter().filter_map(Endpoint::of) {
            let Endpoint { output, address, listens } = &endpoint;
            let listener = listens.then(|| self.listener(*address, &next)).transpose();
            let listener = listener
                .map_err(|error| format!("output {output}: cannot listen on {address}: {}", describe(&error)))?;
            next.0.push((endpoint, listener));
        }
        Ok(next)
    }

    /// The listener, or a socket that has begun to connect. Only for an endpoint of the configuration in force.
    pub fn open(&self, asked: &Endpoint) -> Result<OwnedFd, String> {
        let socket = match self.0.iter().find(|(endpoint, _)| endpoint == asked) {
            Some((_, Some(listener))) => listener.try_clone(),
            Some((endpoint, None)) => connect(endpoint.address),
            None => return Err("its settings have changed".into()),
        };
        socket.map(OwnedFd::from).map_err(|error| format!("the reader at {}: {}", asked.address.ip(), describe(&error)))
    }

    fn listener(&self, address: SocketAddr, next: &StreamSockets) -> io::Result<Rc<Socket>> {
        if next.listeners().any(|(taken, _)| taken == address) {
            return Err(Errno::ADDRINUSE.into());
        }
        if let Some((_, kept)) = self.listeners().find(|&(held, _)| held == address) {
            return Ok(kept.clone());
        }
        // A port that we hold already would look taken.
        if self.listeners().all(|(held, _)| held.port() != address.port()) {
            net::ensure_free(address)?;
        }
        net::listen(address, false).map(Rc::new)
    }

    fn listeners(&self) -> impl Iterator<Item = (SocketAddr, &Rc<Socket>)> {
        self.0.iter().filter_map(|(endpoint, listener)| Some((endpoint.address, listener.as_ref()?)))
    }
}

fn connect(address: SocketAddr) -> io::Result<Socket> {
    let address = net::canonical(address);
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    match socket.connect(&address.into()) {
        Err(error) if Errno::from_io_error(&error) != Some(Errno::INPROGRESS) => Err(error),
        _ => Ok(socket),
    }
}
