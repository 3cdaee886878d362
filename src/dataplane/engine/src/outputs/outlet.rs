//! One output as a worker runs it: its options, its way out, and its counts.

use std::rc::Rc;

use margay_model::config::{self, CAPTURE_OUTPUT, Mac, Output, OutputType, PCAP_OUTPUT};
use margay_model::message::monitor::OutputReport;
use margay_model::{Now, Sides};
use margay_monitor::{Framing, MARKER_MACS, PortMapper};
use margay_wire::frame::MAX_HEADERS;
use margay_wire::packet::{IPV6_HEADER, Segment, TCP_HEADER, VLAN_TAG};
use margay_wire::vxlan;

use super::feed::{Feeds, PACKET_OVERHEAD};
use super::sender::Sender;

const ETHERNET_MTU: u16 = 1500;
/// Data leaves this much room, so that flows still open and close at a sensor that cannot keep up.
const KEPT_FOR_CONTROL: usize = 256 << 10;

pub struct Outlet {
    /// New whenever the output is switched on, so that older flows do not find it.
    pub serial: u32,
    pub name: Rc<str>,
    pub settings: Output,
    pub mapper: PortMapper,
    /// None if the recorder writes it.
    pub sender: Option<Sender>,
    pub counts: Counts,
    /// What `control` was last told, if anything.
    reported_down: Option<Option<String>>,
}

/// Since the last report.
#[derive(Default, PartialEq, Eq)]
pub struct Counts {
    pub flows: u64,
    pub bytes: u64,
    pub lost: u64,
}

impl Outlet {
    pub fn new(serial: u32, settings: Output, worker: u16) -> Outlet {
        let sender = match settings.kind {
            OutputType::Port => Some(Sender::new(None)),
            OutputType::Vxlan => Some(Sender::new(Some(settings.vni))),
            OutputType::PcapOverIp => None,
        };
        let (name, mapper) = (settings.name.as_str().into(), PortMapper::new(worker));
        Outlet { serial, name, settings, mapper, sender, counts: Counts::default(), reported_down: None }
    }

    /// For settings of the same name and kind.
    pub fn configure(&mut self, settings: Output) {
        if let Some(Sender { vni: Some(vni), .. }) = &mut self.sender {
            *vni = settings.vni;
        }
        self.settings = settings;
        // The configuration also comes when `control` has restarted, and knows nothing.
        self.reported_down = None;
    }

    pub fn down(&self, feeds: &mut Feeds) -> Option<&str> {
        match &self.sender {
            Some(sender) => sender.down(),
            None => match feeds.writer(&self.name) {
                Some(feed) => (!feed.is_up()).then_some("no reader is connected"),
                None => Some("there is no memory for its queue"),
            },
        }
    }

    /// Lets `make` emit segments with `payload` bytes of plaintext in all, if there is room for every one.
    pub fn write(
        &mut self,
        feeds: &mut Feeds,
        payload: usize,
        now: Now,
        make: impl FnOnce(&Framing, &mut dyn FnMut(&Segment)),
    ) -> bool {
        let framing = self.framing();
        // At worst each segment has an ACK behind it; a handshake is three frames.
        let frames = 2 * payload / (usize::from(framing.mtu).min(16 << 10) - IPV6_HEADER - TCP_HEADER) + 3;
        let kept = if payload > 0 { KEPT_FOR_CONTROL } else { 0 };
        let room = payload + frames * (MAX_HEADERS + PACKET_OVERHEAD) + kept;
        match &mut self.sender {
            Some(sender) if sender.has_room(room) => {
                make(&framing, &mut |segment| sender.send(segment, framing.segment_size(segment.addresses)))
            }
            Some(_) => return false,
            None => match feeds.writer(&self.name).filter(|feed| feed.is_up() && feed.has_room(room)) {
                Some(feed) => make(&framing, &mut |segment| {
                    feed.packet(now.unix_micros, segment.frame_len(), |frame| segment.write(frame))
                }),
                None => return false,
            },
        }
        true
    }

    pub fn has_news(&self) -> bool {
        self.counts != Counts::default() || self.reported_down.is_none()
    }

    /// Makes news of having gone down or come up.
    pub fn check(&mut self, feeds: &mut Feeds) {
        if self.reported_down.as_ref().is_some_and(|reported| reported.as_deref() != self.down(feeds)) {
            self.reported_down = None;
        }
    }

    pub fn take_report(&mut self, feeds: &mut Feeds) -> OutputReport {
        let Counts { flows, bytes, lost } = std::mem::take(&mut self.counts);
        let down = self.down(feeds).map(str::to_owned);
        self.reported_down = Some(down.clone());
        OutputReport { name: self.name.to_string(), down, flows, bytes, lost_bytes: lost, ..OutputReport::default() }
    }

    fn framing(&self) -> Framing {
        let Output { mtu, vlan, client_mac, origin_mac, address, .. } = self.settings;
        let mac = |given: Option<Mac>, marker| given.map_or(marker, |mac| mac.0);
        let macs = Sides { client: mac(client_mac, MARKER_MACS.client), origin: mac(origin_mac, MARKER_MACS.origin) };
        let (mtu, whole_bursts) = match &self.sender {
            None => (mtu.unwrap_or(ETHERNET_MTU), false),
            Some(Sender { vni: None, abilities, .. }) => {
                let most = u16::try_from(abilities.mtu).unwrap_or(u16::MAX);
                (mtu.unwrap_or(most).min(most), abilities.segments && abilities.checksums)
            }
            Some(_) => {
                let over_ipv6 = address.is_some_and(|address| address.ip().to_canonical().is_ipv6());
                let overhead = (vxlan::overhead(over_ipv6) + vlan.map_or(0, |_| VLAN_TAG)) as u16;
                (mtu.unwrap_or(ETHERNET_MTU - overhead), false)
            }
        };
        // The end of a file prompts its reader.
        let prompts = !matches!(&*self.name, PCAP_OUTPUT | CAPTURE_OUTPUT);
        Framing { macs, vlan, mtu: mtu.max(Framing::MIN_MTU), whole_bursts, prompts }
    }
}

/// `[mirror]` as an output. Like a stream, it is written by the recorder.
pub fn file_settings(mirror: &config::Mirror) -> Output {
    let config::Mirror { mtu, vlan, client_mac, origin_mac, flow_bytes, .. } = *mirror;
    let (name, kind, port_map) = (PCAP_OUTPUT.into(), OutputType::PcapOverIp, mirror.port_map.clone());
    Output { name, kind, mtu: Some(mtu), vlan, client_mac, origin_mac, port_map, flow_bytes, ..Output::default() }
}

pub fn capture_settings() -> Output {
    Output { name: CAPTURE_OUTPUT.into(), kind: OutputType::PcapOverIp, ..Output::default() }
}
