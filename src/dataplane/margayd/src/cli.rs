//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use margay_model::config::{OnClientCert, PortPair, is_port_name};
use margay_model::message::supervisor::Seed;

use crate::roles::control::Request;
use crate::{Error, explain};

const DEFAULT_STATE: &str = "var";

/// Decrypts TLS under your own CA, shows the plaintext to your tools, and encrypts it again.
#[derive(Debug, Parser)]
#[command(name = "margayd", version, args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(flatten)]
    pub daemon: Daemon,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Debug, Args)]
pub struct Daemon {
    /// The configuration, as TOML or JSON; a flag overrides it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Holds the CA, the event spool and the control socket; made if missing
    #[arg(long, value_name = "DIR", default_value = DEFAULT_STATE)]
    pub state: PathBuf,
    /// Let this group use the control socket, and read the event spool and STATE/outputs
    #[arg(long, value_name = "GROUP", value_parser = group)]
    control_group: Option<u32>,
    /// Worker processes [default: one for each core]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = clap::value_parser!(u16).range(1..=256))]
    workers: Option<u16>,
    /// Explicit proxy: HTTP CONNECT, plain HTTP and SOCKS5; may be repeated
    #[arg(long, value_name = "ADDR:PORT", value_parser = address)]
    proxy: Vec<SocketAddr>,
    /// Redirected traffic, to any port; may be repeated
    #[arg(long, value_name = "ADDR:PORT", value_parser = address)]
    transparent: Vec<SocketAddr>,
    /// Cut these two interfaces into a link, as a bump in the wire; may be repeated
    #[arg(long, value_name = "INSIDE,OUTSIDE")]
    bridge: Vec<PortPair>,
    /// Serve the CA's certificate and CRL over plain HTTP; may be repeated
    #[arg(long, value_name = "ADDR:PORT", value_parser = address)]
    ca_listen: Vec<SocketAddr>,
    /// Roots for origins, as PEM or DER, in place of the system's
    #[arg(long, value_name = "FILE")]
    trust: Option<PathBuf>,
    /// Never decrypt the names and addresses in this list, whatever the rules say; may be repeated
    #[arg(long, value_name = "FILE")]
    bypass_list: Vec<PathBuf>,
    /// What to do when an origin asks for a client certificate [default: continue]
    #[arg(long, value_name = "ACTION", value_parser = on_client_cert())]
    on_client_cert: Option<OnClientCert>,
    /// Write the plaintext of inspected flows to this pcapng file
    #[arg(long, value_name = "FILE")]
    mirror_pcap: Option<PathBuf>,
    /// Send that plaintext to a sensor on this interface, as the output "mirror"
    #[arg(long, value_name = "PORT", value_parser = port)]
    mirror_port: Option<String>,
    /// Pass that plaintext through an IPS between these two interfaces, as the loop "loop"
    #[arg(long, value_name = "INSIDE,OUTSIDE")]
    inline_loop: Option<PortPair>,
    /// Write events to this file as JSON lines in Elastic Common Schema; - is standard output
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    /// Set the managed configuration aside, and start from the file and the flags
    #[arg(long)]
    unmanage: bool,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Validate a configuration and the files that it reads, and run its stored tests
    Check {
        file: PathBuf,
        /// Holds the downloaded lists and the edited starter lists
        #[arg(long, value_name = "DIR", default_value = DEFAULT_STATE)]
        state: PathBuf,
        /// As given to the daemon; may be repeated
        #[arg(long, value_name = "FILE")]
        bypass_list: Vec<PathBuf>,
    },
    /// Say what would become of a flow to each name, and which rule, list and line decide it
    Explain(Box<Explain>),
    /// Print the configuration's JSON Schema
    Schema,
    /// Intercept a good local origin and refuse bad ones
    SelfTest {
        /// Go through the running daemon, not a private one
        #[arg(long)]
        live: bool,
        /// The running daemon's state folder
        #[arg(long, value_name = "DIR", default_value = DEFAULT_STATE, requires = "live")]
        state: PathBuf,
    },
    /// Ask the running daemon, and print its answer as JSON
    #[command(arg_required_else_help = false)]
    Ctl {
        /// The running daemon's state folder
        #[arg(long, value_name = "DIR", default_value = DEFAULT_STATE, global = true)]
        state: PathBuf,
        #[command(subcommand)]
        request: Request,
    },
    /// How the supervisor starts a role. The words are only for `ps` to show.
    #[command(hide = true)]
    Role { words: Vec<String> },
}

#[derive(Debug, Args)]
pub struct Explain {
    /// Names, addresses, HOST:PORT or URLs
    #[arg(value_name = "NAME", required = true)]
    pub names: Vec<String>,
    /// Print a JSON object for each name
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub flow: explain::Flow,
    #[command(flatten, next_help_heading = "As for the daemon")]
    pub daemon: Daemon,
}

impl Arguments {
    /// Help and the version are printed here, and end the process.
    pub fn read() -> Result<Arguments, Error> {
        Arguments::try_parse().map_err(|error| if error.use_stderr() { one_line(&error) } else { error.exit() })
    }
}

impl Daemon {
    pub fn into_seed(self) -> Seed {
        Seed {
            file: self.config,
            state: self.state,
            bypass_lists: self.bypass_list,
            host_name: margay_os::process::host_name(),
            control_group: self.control_group,
            workers: self.workers,
            proxy: self.proxy,
            transparent: self.transparent,
            ca_listen: self.ca_listen,
            bridge: self.bridge,
            trust: self.trust,
            on_client_cert: self.on_client_cert,
            mirror_pcap: self.mirror_pcap,
            mirror_port: self.mirror_port,
            inline_loop: self.inline_loop,
            events: self.events,
            unmanage: self.unmanage,
        }
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.trim().parse().map_err(|_| "expected an address and a port, such as 127.0.0.1:3128 or [::]:3128")
}

fn port(text: &str) -> Result<String, &'static str> {
    is_port_name(text.trim()).then(|| text.trim().into()).ok_or("expected one interface, such as eth3")
}

fn group(name: &str) -> Result<u32, String> {
    let found = margay_os::process::group_id(name).map_err(|error| crate::describe(&error))?;
    found.ok_or_else(|| "there is no such group".into())
}

fn on_client_cert() -> impl TypedValueParser<Value = OnClientCert> {
    PossibleValuesParser::new(["continue", "bypass", "block"])
        .try_map(|word| serde_json::from_value::<OnClientCert>(word.into()))
}

/// Keeps clap's complaint and its tips, without the usage that follows them.
fn one_line(error: &clap::Error) -> Error {
    let text = error.to_string();
    let paragraphs = text
        .trim_start_matches("error: ")
        .split("\n\n")
        .take_while(|paragraph| !paragraph.starts_with("Usage:") && !paragraph.starts_with("For more information"))
        .map(|paragraph| paragraph.lines().map(str::trim).collect::<Vec<_>>().join(" "));
    Error::Input(paragraphs.collect::<Vec<_>>().join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Arguments, String> {
        Arguments::try_parse_from(line.split(' ')).map_err(|error| one_line(&error).to_string())
    }

    #[test]
    fn listeners_repeat() {
        let seed =
            parse("margayd --proxy 127.0.0.1:1 --proxy [::1]:2 --on-client-cert block").unwrap().daemon.into_seed();
        assert_eq!(seed.proxy, ["127.0.0.1:1".parse().unwrap(), "[::1]:2".parse().unwrap()]);
        assert_eq!(seed.on_client_cert, Some(OnClientCert::Block));
    }

    #[test]
    fn a_bad_flag_is_named_in_one_line() {
        for (line, named) in [
            ("margayd --proxy 3128", "--proxy"),
            ("margayd --bridge eth1", "such as eth1,eth2"),
            ("margayd --inline-loop eth1", "such as eth1,eth2"),
            ("margayd --mirror-port eth1,eth2", "such as eth3"),
            ("margayd --workers 0", "--workers"),
            ("margayd --workers -1", "--workers"),
            ("margayd --on-client-cert maybe", "continue, bypass, block"),
            ("margayd --prxy 127.0.0.1:1", "--proxy"),
            ("margayd --control-group no-such-group", "no such group"),
            ("margayd --trust", "--trust"),
            ("margayd check", "<FILE>"),
            ("margayd ctl", "status"),
            ("margayd ctl end_flow", "<ID>"),
            ("margayd self-test --state x", "--live"),
        ] {
            let complaint = parse(line).unwrap_err();
            assert!(complaint.contains(named) && !complaint.contains('\n'), "{line}: {complaint}");
        }
    }
}
