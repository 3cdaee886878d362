//! Addresses, networks and names as people write them. Binary encodings hold them as they are.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};

use ipnet::{IpNet, Ipv4Net};
use margay_wire::name::Host;
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};

use crate::message::fetcher::MAX_ADDRESSES;

type Hosts = BTreeMap<String, Vec<IpAddr>>;

/// A value that a document holds as a string.
pub(crate) trait Written: Sized {
    const EXPECTED: &str;

    fn read(text: &str) -> Option<Self>;
}

impl Written for IpAddr {
    const EXPECTED: &str = "an address, like \"192.0.2.1\" or \"2001:db8::1\"";

    fn read(text: &str) -> Option<IpAddr> {
        text.parse().ok().map(|address: IpAddr| address.to_canonical())
    }
}

impl Written for SocketAddr {
    const EXPECTED: &str = "an address and a port, like \"127.0.0.1:3128\" or \"[::1]:3128\"";

    fn read(text: &str) -> Option<SocketAddr> {
        text.parse().ok()
    }
}

impl Written for IpNet {
    const EXPECTED: &str = "a network or an address, like \"192.0.2.0/24\" or \"2001:db8::1\"";

    /// Clients are matched by their canonical address, so an IPv4-mapped network becomes an IPv4 one.
    fn read(text: &str) -> Option<IpNet> {
        let Some((address, length)) = text.split_once('/') else { return IpAddr::read(text).map(IpNet::from) };
        let network = IpNet::new(address.parse().ok()?, length.parse().ok()?).ok()?.trunc();
        match (network, network.addr().to_canonical()) {
            (IpNet::V6(_), IpAddr::V4(mapped)) => {
                Ipv4Net::new(mapped, network.prefix_len().checked_sub(96)?).ok().map(IpNet::V4)
            }
            _ => Some(network),
        }
    }
}

pub(super) fn from_text<T: Written, E: de::Error>(text: &str) -> Result<T, E> {
    T::read(text.trim()).ok_or_else(|| E::custom(format!("found {text:?}, expected {}", T::EXPECTED)))
}

pub(super) fn one<'de, D: Deserializer<'de>, T: Written>(input: D) -> Result<T, D::Error> {
    Text::deserialize(input).map(|text| text.0)
}

pub(super) fn required<'de, D: Deserializer<'de>, T: Written + Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    if input.is_human_readable() { one(input) } else { T::deserialize(input) }
}

pub(super) fn optional<'de, D: Deserializer<'de>, T: Written + Deserialize<'de>>(
    input: D,
) -> Result<Option<T>, D::Error> {
    if !input.is_human_readable() {
        return Option::deserialize(input);
    }
    Ok(Option::<Text<T>>::deserialize(input)?.map(|text| text.0))
}

pub(crate) fn list<'de, D: Deserializer<'de>, T: Written + Deserialize<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    if !input.is_human_readable() {
        return Vec::deserialize(input);
    }
    Ok(Vec::<Text<T>>::deserialize(input)?.into_iter().map(|text| text.0).collect())
}

pub(super) fn hosts<'de, D: Deserializer<'de>>(input: D) -> Result<Hosts, D::Error> {
    if input.is_human_readable() { input.deserialize_map(HostsVisitor) } else { Hosts::deserialize(input) }
}

/// The name as flows will ask for it.
pub(super) fn host_name(text: &str) -> Option<String> {
    match Host::parse(text.trim().as_bytes())? {
        Host::Name(name) => Some(name),
        Host::Address(_) => None,
    }
}

pub(super) fn check_address_count(addresses: &[IpAddr]) -> Result<(), String> {
    match addresses.len() {
        1..=MAX_ADDRESSES => Ok(()),
        _ => Err(format!("needs 1 to {MAX_ADDRESSES} addresses")),
    }
}

struct Text<T>(T);

impl<'de, T: Written> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Text<T>, D::Error> {
        input.deserialize_str(TextVisitor(std::marker::PhantomData))
    }
}

struct TextVisitor<T>(std::marker::PhantomData<T>);

impl<T: Written> Visitor<'_> for TextVisitor<T> {
    type Value = Text<T>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(T::EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Text<T>, E> {
        from_text(text).map(Text)
    }
}

struct HostName(String);

impl Written for HostName {
    const EXPECTED: &str = "a host name in ASCII (punycode), without wildcards";

    fn read(text: &str) -> Option<HostName> {
        host_name(text).map(HostName)
    }
}

struct HostsVisitor;

impl<'de> Visitor<'de> for HostsVisitor {
    type Value = Hosts;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a section of names, each with a list of addresses")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut section: A) -> Result<Hosts, A::Error> {
        let mut hosts = Hosts::new();
        while let Some((Text(HostName(name)), Addresses(addresses))) = section.next_entry()? {
            if hosts.insert(name.clone(), addresses).is_some() {
                return Err(de::Error::custom(format!("{name} is listed twice")));
            }
        }
        Ok(hosts)
    }
}

struct Addresses(Vec<IpAddr>);

impl<'de> Deserialize<'de> for Addresses {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Addresses, D::Error> {
        input.deserialize_any(AddressesVisitor)
    }
}

struct AddressesVisitor;

impl<'de> Visitor<'de> for AddressesVisitor {
    type Value = Addresses;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list of addresses in [brackets]")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, addresses: A) -> Result<Addresses, A::Error> {
        let addresses = list(de::value::SeqAccessDeserializer::new(addresses))?;
        check_address_count(&addresses).map_err(de::Error::custom)?;
        Ok(Addresses(addresses))
    }

    /// TOML reads the dots of a bare key as nested sections.
    fn visit_map<A: MapAccess<'de>>(self, _: A) -> Result<Addresses, A::Error> {
        Err(de::Error::custom("expected a list of addresses; put a name with dots in quotes"))
    }
}
