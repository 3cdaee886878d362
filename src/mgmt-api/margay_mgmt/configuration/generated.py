# Generated from config.schema.json by `make api-schema`. Do not edit.
# ruff: noqa: E501

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, RootModel


class Ca(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    canary_failure_percent: Annotated[
        int,
        Field(
            description="A canary is rolled back when its share of refusals exceeds the active CA's by this much.",
            ge=1,
            le=100,
        ),
    ] = 20
    canary_least_failures: Annotated[
        int, Field(description="It takes at least this many refusals.", ge=1, le=1000000000)
    ] = 10
    ledger_mib: Annotated[int, Field(description="The cap on the ledger of signed certificates.", ge=1, le=1048576)] = (
        1024
    )
    listen: Annotated[list[str], Field(description="Serves each CA's certificate and CRL over plain HTTP.")] = []
    passphrase_file: Annotated[str | None, Field(description="Unlocks an encrypted key at the start.")] = None
    pin_file: Annotated[str | None, Field(description="The token's PIN.")] = None
    pkcs11_module: Annotated[str | None, Field(description="The PKCS#11 library. A change restarts the signer.")] = None
    url: Annotated[
        str | None,
        Field(
            description="That endpoint as clients reach it: `http://HOST[:PORT]`. When set, leaves name a CRL there."
        ),
    ] = None


class Dns(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    hosts: Annotated[dict[str, list[str]], Field(description="Names that are answered from here and not by DNS.")] = {}


class EntryTable(BaseModel):
    """
    A pattern with a note or an expiry.
    """

    model_config = ConfigDict(
        extra="forbid",
    )
    expires: Annotated[
        str | None,
        Field(
            description="From then on the entry does not match.", examples=["2027-03-31", "2027-03-31T18:00:00+02:00"]
        ),
    ] = None
    note: Annotated[str | None, Field(description="For people.")] = None
    pattern: Annotated[str, Field(description="What matches.")]


class Events(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    disk_mib: Annotated[
        int, Field(description="The cap on that file and its rotated predecessors together.", ge=1, le=1073741824)
    ] = 1024
    file: Annotated[str | None, Field(description="Also write events to this file; `-` is standard output.")] = None
    file_mib: Annotated[int, Field(description="The size at which that file is rotated.", ge=1, le=1048576)] = 256
    long_flow_seconds: Annotated[
        int, Field(description="A flow that lives this long also gets an event while it is open.", ge=1, le=86400)
    ] = 60
    spool_mib: Annotated[int, Field(description="The cap on the spool in the state folder.", ge=1, le=1073741824)] = (
        1024
    )


class Forging(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    max_lifetime_days: Annotated[
        int, Field(description="The longest life of a forged leaf, backdating included.", ge=1, le=825)
    ] = 30


class Management(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    clients: Annotated[list[str], Field(description="The networks that may use the management API; any if empty.")] = []
    ports: Annotated[
        list[str], Field(description="The interfaces that carry management. None of them can be given another role.")
    ] = []


class Parent(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    except_: Annotated[
        list[str],
        Field(alias="except", description="Patterns, as in a list, for destinations that are reached directly."),
    ] = []
    password_file: Annotated[str | None, Field(description="That user's password.")] = None
    proxy: Annotated[
        str | None, Field(description="`HOST:PORT` of an HTTP proxy that flows and fetches go through.")
    ] = None
    user: Annotated[str | None, Field(description="The user, for Basic authentication.")] = None


class Pinning(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    auto_bypass: Annotated[
        bool, Field(description="Bypass a name for one client that trusts the CA and keeps refusing that name's leaf.")
    ] = False
    bypass_minutes: Annotated[int, Field(description="How long it lasts.", ge=1, le=43200)] = 720
    failures: Annotated[
        int, Field(description="How many refusals make a suggestion, or earn the bypass.", ge=1, le=1000)
    ] = 3


class PortMap(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    from_: Annotated[int, Field(alias="from", description="The origin's real port.", ge=1, le=65535)]
    to: Annotated[int, Field(description="The port that is shown.", ge=1, le=65535)]


class PortPair(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    inside: Annotated[str, Field(description="The interface towards the clients.")]
    outside: Annotated[str, Field(description="The interface towards the origins.")]


class Proxy(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    clients: Annotated[list[str], Field(description="The networks that may use the explicit proxy.")] = [
        "127.0.0.0/8",
        "::1/128",
        "10.0.0.0/8",
        "172.16.0.0/12",
        "192.168.0.0/16",
        "fc00::/7",
    ]
    listen: Annotated[list[str], Field(description="The explicit proxy: HTTP CONNECT, plain HTTP and SOCKS5.")] = []


class Responder(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    block_pages: Annotated[
        bool, Field(description="Answer plain HTTP to the networks in `bridge.blocked` with a block page.")
    ] = False
    listen: Annotated[
        list[str],
        Field(description="Addresses on the bridged link at which plain HTTP is answered without keeping state."),
    ] = []
    max_bytes: Annotated[int, Field(description="The largest body that a request may ask for.", ge=0, le=1300)] = 1024
    redirect: Annotated[str | None, Field(description="Redirect to this URL in place of that page.")] = None


class ServerCertificate(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    certificate: Annotated[str, Field(description="The certificate and its chain.")]
    key: Annotated[str | None, Field(description="The private key; in the certificate's file if unset.")] = None
    passphrase_file: Annotated[str | None, Field(description="For an encrypted key or PKCS#12 file.")] = None


class Span1(RootModel[int]):
    root: Annotated[
        int, Field(description='a number up to 65535 or a rising range, like 443 or "8000-8099"', ge=0, le=65535)
    ]


class StackPort(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    addresses: Annotated[list[str], Field(description="Each with its prefix length.")]
    intercept: Annotated[
        list[Span1 | str],
        Field(
            description="The TCP ports of the routed traffic that is intercepted when it arrives here.",
            validate_default=True,
        ),
    ] = []
    name: Annotated[str, Field(description="One of the host's interfaces.")]
    vlan: Annotated[int | None, Field(description="Take only this VLAN of it.", ge=1, le=4094)] = None


class StackRoute(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    to: Annotated[str, Field(description="A network.")]
    via: Annotated[str, Field(description="The gateway, on the network of one of the stack's ports.")]


class Tap(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    disk_mib: Annotated[
        int, Field(description="The cap on the file and its rotated predecessors together.", ge=1, le=1073741824)
    ] = 1024
    file: Annotated[str | None, Field(description="Write frames to this pcapng file.")] = None
    file_mib: Annotated[int, Field(description="The size at which the file is rotated.", ge=1, le=1048576)] = 256
    networks: Annotated[list[str], Field(description="Only frames from or to these networks; any if empty.")] = []
    ports: Annotated[
        list[Span1 | str],
        Field(description="Only frames from or to these TCP or UDP ports; any if empty.", validate_default=True),
    ] = []
    snap_bytes: Annotated[int, Field(description="How much of each frame is kept.", ge=64, le=65535)] = 65535


class Test(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    clients: Annotated[
        list[str], Field(description="Every address in them must give the expected verdict; any client if empty.")
    ] = []
    destination: Annotated[str | None, Field(description="The origin.")] = None
    expect: Annotated[
        Literal["inspect", "bypass", "block", "never_decrypted"],
        Field(description="The verdict that the policy must give."),
    ]
    host: Annotated[str, Field(description="A name or an address. Required, unless there is a destination.")] = ""
    name: Annotated[str | None, Field(description="Shown if the test fails.")] = None
    port: Annotated[int, Field(description="The origin's port.", ge=1, le=65535)] = 443


class Timeouts(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    connect_seconds: Annotated[int, Field(description="For resolving a name and connecting to it.", ge=1, le=600)] = 15
    drain_seconds: Annotated[int, Field(description="How long open flows may go on after SIGTERM.", ge=0, le=86400)] = (
        30
    )
    first_bytes_seconds: Annotated[int, Field(description="For either side to send anything.", ge=1, le=86400)] = 120
    handshake_seconds: Annotated[
        int, Field(description="For a proxy request, for a hello once begun, and for each handshake.", ge=1, le=600)
    ] = 10
    idle_seconds: Annotated[int, Field(description="For a flow on which nothing moves.", ge=1, le=2592000)] = 43200
    keepalive_seconds: Annotated[
        int, Field(description="Silence before TCP keepalives start, on both legs.", ge=1, le=32767)
    ] = 120
    signer_seconds: Annotated[int, Field(description="For a forged leaf.", ge=1, le=600)] = 3


class Tls(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    allow_legacy_origins: Annotated[
        bool, Field(description="Reach origins that do not signal RFC 5746. Renegotiation stays refused.")
    ] = False
    kernel: Annotated[
        bool, Field(description="The socket engine hands TLS 1.3 keys to the kernel, where it can take them.")
    ] = False
    on_client_cert: Annotated[
        Literal["continue", "bypass", "block"],
        Field(
            description="When an origin asks for a client certificate: go on without one, relay the flow undecrypted, or refuse it."
        ),
    ] = "continue"
    resumption: Annotated[bool, Field(description="Resume sessions, on both legs.")] = True
    starttls: Annotated[
        Literal["inspect", "pass"], Field(description="What becomes of TLS that SMTP, IMAP or POP3 starts.")
    ] = "inspect"


class Transparent(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    keep_client_address: Annotated[bool, Field(description="Connect to origins from the client's own address.")] = False
    listen: Annotated[list[str], Field(description="Where the firewall redirects traffic.")] = []


class Trust(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    distrusted: Annotated[list[str], Field(description="No path may hold one of these certificates' keys.")] = []
    extra_roots: Annotated[list[str], Field(description="Trusted beside them.")] = []
    fetch_intermediates: Annotated[
        bool, Field(description="Fetch a missing intermediate from the address in the certificate.")
    ] = True
    fetch_networks: Annotated[list[str], Field(description="Internal networks that those fetches may reach.")] = []
    fetch_seconds: Annotated[
        int, Field(description="How long a flow waits for intermediates and revocation answers.", ge=1, le=60)
    ] = 3
    intermediates: Annotated[list[str], Field(description="For completing chains. They are never anchors.")] = []
    revocation: Annotated[
        Literal["off", "soft", "strict"],
        Field(
            description='`"soft"` refuses a revoked certificate. `"strict"` also refuses one about which no answer came.'
        ),
    ] = "soft"
    roots: Annotated[str | None, Field(description="Roots for origins, in place of the system's.")] = None


class VirtualServer(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    affinity_seconds: Annotated[
        int,
        Field(
            description="DSR: a client stays with its backend for this long after its last connection. 0 is off.",
            ge=0,
            le=86400,
        ),
    ] = 0
    allow: Annotated[list[str], Field(description="The networks that may connect; any if empty.")] = []
    alpn: Annotated[
        list[str], Field(description="TLS and stream: the protocols that ALPN may choose, the preferred one first.")
    ] = []
    cache_mib: Annotated[
        int, Field(description="Stream: the cap on the cache of the pool's answers.", ge=1, le=16777216)
    ] = 1024
    certificates: Annotated[
        list[ServerCertificate],
        Field(
            description="TLS and stream: chosen by the name that the client asks for. The first serves every other name.",
            validate_default=True,
        ),
    ] = []
    client_ca: Annotated[str | None, Field(description="TLS and stream: the roots for clients' certificates.")] = None
    client_certificates: Annotated[
        Literal["off", "optional", "required"],
        Field(description="TLS and stream: whether clients are asked for a certificate."),
    ] = "off"
    deny: Annotated[list[str], Field(description="The networks that may not, even if `allow` holds them.")] = []
    driver: Annotated[
        Literal["auto", "af_packet", "af_xdp", "netmap"], Field(description="DSR: how frames are read and written.")
    ] = "auto"
    enabled: Annotated[bool, Field(description="While it is off, it takes no new connections.")] = True
    hsts_seconds: Annotated[
        int,
        Field(
            description="Stream: the `max-age` of Strict-Transport-Security. 0 sends no such header.",
            ge=0,
            le=315360000,
        ),
    ] = 31536000
    kind: Annotated[
        Literal["dsr", "tls", "stream"],
        Field(
            description='`"dsr"` rewrites hardware addresses only, `"tls"` terminates TLS, and `"stream"` serves files over TLS.'
        ),
    ] = "tls"
    listen: Annotated[str, Field(description="The address and port that clients connect to.")]
    name: Annotated[str, Field(description="For events and the status: up to 32 of a-z, 0-9, `-` and `_`.")]
    outputs: Annotated[
        list[str],
        Field(
            description='TLS: where the plaintext goes: names of outputs, loops and groups, `"pcap"` and `"capture"`. Nowhere if empty.'
        ),
    ] = []
    pool: Annotated[str | None, Field(description="The pool that serves it. For a stream, the origin to cache.")] = None
    port: Annotated[str | None, Field(description="DSR: the interface on the backends' network.")] = None
    profile: Annotated[
        Literal["modern", "compatible"],
        Field(description='TLS and stream: `"compatible"` adds older ciphers to those of `"modern"`.'),
    ] = "modern"
    protocols: Annotated[list[Literal["tcp", "udp"]], Field(description="DSR: what is balanced.")] = ["tcp"]
    root: Annotated[
        str | None, Field(description="Stream: the name of a folder under `content` in the state folder.")
    ] = None
    sources: Annotated[
        list[str],
        Field(
            description="DSR: unused addresses on that network, one for each family, from which backends are found and checked."
        ),
    ] = []
    stapling: Annotated[
        bool, Field(description="TLS and stream: staple the OCSP answer of each certificate that names a responder.")
    ] = True
    tarpit: Annotated[
        bool, Field(description="DSR: hold the connections of refused clients open, rather than drop them.")
    ] = False
    vlan: Annotated[int | None, Field(description="DSR: the VLAN of the frames; untagged if unset.", ge=1, le=4094)] = (
        None
    )


class Backend(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    address: Annotated[str, Field(description="The backend's own address and port.")]
    emergency: Annotated[bool, Field(description="Used only while no other backend can be.")] = False
    mac: Annotated[
        str | None,
        Field(
            description="DSR: its hardware address; learnt by ARP or neighbour discovery if unset.",
            examples=["02:00:5e:10:00:01"],
        ),
    ] = None
    state: Annotated[
        Literal["active", "drain", "disabled"],
        Field(description='`"drain"` takes no new connections. `"disabled"` is not checked either.'),
    ] = "active"
    weight: Annotated[int, Field(description="Its share of new connections.", ge=1, le=1000)] = 1


class Bridge(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    adopt_seconds: Annotated[
        int,
        Field(
            description="For this long after the start, connections that are older than it are passed on uninspected.",
            ge=0,
            le=86400,
        ),
    ] = 300
    blocked: Annotated[list[str], Field(description="Frames from or to these networks are dropped.")] = []
    buffer_mib: Annotated[int, Field(description="The cap on each worker's TCP buffers.", ge=4, le=1048576)] = 512
    driver: Annotated[
        Literal["auto", "af_packet", "af_xdp", "netmap"], Field(description="How frames are read and written.")
    ] = "auto"
    follow_link: Annotated[
        bool, Field(description="When one port of a pair loses its link, take the other down too.")
    ] = True
    half_open: Annotated[
        int,
        Field(
            description="Unfinished TCP handshakes in each worker. Beyond them, SYN cookies are used.", ge=1, le=1000000
        ),
    ] = 8192
    on_stop: Annotated[
        Literal["closed", "open"],
        Field(
            description='When the daemon stops: `"closed"` carries nothing, and `"open"` leaves a kernel bridge that inspects nothing.'
        ),
    ] = "closed"
    pairs: Annotated[
        list[PortPair],
        Field(
            description="The ports that are cut into the link. All pairs are one segment, as in a link aggregation.",
            validate_default=True,
        ),
    ] = []
    quic: Annotated[
        Literal["pass", "reject"],
        Field(description='QUIC cannot be inspected. `"reject"` makes clients fall back to TCP.'),
    ] = "pass"
    tap: Annotated[Tap | None, Field(description="A capture of frames as they are on the wire.")] = None


class HealthCheck(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    fall: Annotated[int, Field(description="The bad checks in a row that take it down.", ge=1, le=100)] = 2
    host: Annotated[
        str | None, Field(description="The `Host` header and SNI of checks; the pool's `tls_name` if unset.")
    ] = None
    interval_millis: Annotated[int, Field(description="The time between checks.", ge=10, le=3600000)] = 1000
    kind: Annotated[
        Literal["tcp", "http", "tls", "https", "none"],
        Field(
            description="What a backend must do: accept a connection, answer a request, finish a handshake, or both of those."
        ),
    ] = "tcp"
    path: Annotated[str, Field(description="HTTP: what to ask for.")] = "/"
    port: Annotated[
        int | None, Field(description="The port to check; the one that is served if unset.", ge=1, le=65535)
    ] = None
    rise: Annotated[int, Field(description="The good checks in a row that bring a backend up.", ge=1, le=100)] = 2
    timeout_millis: Annotated[int, Field(description="How long one check may take.", ge=10, le=600000)] = 1000


class Inbound(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    certificate: Annotated[str, Field(description="The server's certificate and its chain.")]
    destinations: Annotated[list[str], Field(description="The server's addresses.")]
    key: Annotated[str | None, Field(description="The private key; in the certificate's file if unset.")] = None
    passphrase_file: Annotated[str | None, Field(description="For an encrypted key or PKCS#12 file.")] = None
    ports: Annotated[
        list[Span1 | str], Field(description="The server's ports; any if empty.", validate_default=True)
    ] = []


class Limits(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    flows: Annotated[int, Field(description="Open flows in each worker.", ge=1, le=10000000)] = 100000
    handshakes: Annotated[
        int, Field(description="Handshakes under way in each worker; each takes about 100 KiB.", ge=1, le=1000000)
    ] = 2048
    on_overload: Annotated[
        Literal["refuse", "pass"],
        Field(
            description='What becomes of TLS that cannot be inspected because of overload or a wrong clock. `"pass"` relays it undecrypted.'
        ),
    ] = "refuse"


class List(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    categories: Annotated[
        list[str],
        Field(
            description="The folders of a category archive, or Microsoft 365's categories or service areas; all if empty."
        ),
    ] = []
    entries: Annotated[
        list[str | EntryTable], Field(description="Patterns beside those of the file or URL.", validate_default=True)
    ] = []
    file: Annotated[str | None, Field(description="Where the list is.")] = None
    format: Annotated[
        Literal["auto", "plain", "hosts", "adblock", "squid", "csv", "microsoft365", "archive"],
        Field(description="The form of the file or download."),
    ] = "auto"
    name: Annotated[str, Field(description="Unique: a letter or digit, then also any of - _ .")]
    note: Annotated[str | None, Field(description="For people.")] = None
    proof: Annotated[bool, Field(description="Whether a bypass by name needs the origin to prove that name.")] = True
    protected: Annotated[
        bool | None,
        Field(
            description="Whether weakening the list is a sensitive change. If unset, only finance and health are protected."
        ),
    ] = None
    refresh_minutes: Annotated[int, Field(description="How often the URL is fetched.", ge=1, le=525600)] = 1440
    subdomains: Annotated[bool, Field(description="Whether a bare name also covers all below it.")] = False
    url: Annotated[str | None, Field(description="Where the list is downloaded from, in place of a file.")] = None


class Loop(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    driver: Annotated[
        Literal["auto", "af_packet", "af_xdp", "netmap"], Field(description="How frames are read and written.")
    ] = "auto"
    enabled: Annotated[bool, Field(description="While it is off, flows do not cross this IPS.")] = True
    group: Annotated[
        str | None,
        Field(
            description="The loops of one group share the flows. Groups and lone loops are chained in the document's order."
        ),
    ] = None
    heartbeat_millis: Annotated[
        int,
        Field(
            description="The time between heartbeats. The IPS is dead after five unanswered in a row.", ge=10, le=10000
        ),
    ] = 200
    hold_millis: Annotated[
        int,
        Field(
            description="When a live IPS lets nothing of a flow through for this long, it has dropped the flow.",
            ge=100,
            le=600000,
        ),
    ] = 3000
    inside: Annotated[
        str, Field(description="The interface by which the client's bytes leave, and the origin's come back.")
    ]
    name: Annotated[str, Field(description="For rules and events: up to 32 of a-z, 0-9, `-` and `_`.")]
    on_failure: Annotated[
        Literal["closed", "open"],
        Field(description='While the IPS is dead: `"closed"` refuses flows, and `"open"` lets them go on without it.'),
    ] = "closed"
    outside: Annotated[
        str, Field(description="The interface by which the origin's bytes leave, and the client's come back.")
    ]
    port_map: Annotated[
        list[PortMap], Field(description="Show the origin's port as another, such as 443 as 80.", validate_default=True)
    ] = []
    vlan: Annotated[int | None, Field(description="Tag each frame with this VLAN.", ge=1, le=4094)] = None


class Mirror(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    client_mac: Annotated[
        str | None, Field(description="The client's hardware address in the frames.", examples=["02:00:5e:10:00:01"])
    ] = None
    disk_mib: Annotated[
        int, Field(description="The cap on the file and its rotated predecessors together.", ge=1, le=1073741824)
    ] = 2048
    file_mib: Annotated[int, Field(description="The size at which the file is rotated.", ge=1, le=1048576)] = 256
    flow_bytes: Annotated[
        int | None, Field(description="Mirror only this many bytes of each flow.", ge=1, le=1125899906842624)
    ] = None
    mtu: Annotated[int, Field(description="The largest IP packet in the mirror.", ge=576, le=65535)] = 1500
    origin_mac: Annotated[
        str | None, Field(description="The origin's hardware address in the frames.", examples=["02:00:5e:10:00:01"])
    ] = None
    pcap: Annotated[str | None, Field(description="Write the plaintext to this pcapng file.")] = None
    port_map: Annotated[
        list[PortMap], Field(description="Show the origin's port as another, such as 443 as 80.", validate_default=True)
    ] = []
    vlan: Annotated[int | None, Field(description="Tag each frame with this VLAN.", ge=1, le=4094)] = None


class Output(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    address: Annotated[
        str | None, Field(description='For `"vxlan"`: where to send. For `"pcap_over_ip"`: the reader to connect to.')
    ] = None
    allow_plaintext: Annotated[
        bool, Field(description="The waiver that lets plaintext go to another host without TLS.")
    ] = False
    client_mac: Annotated[
        str | None, Field(description="The client's hardware address in the frames.", examples=["02:00:5e:10:00:01"])
    ] = None
    clients: Annotated[list[str], Field(description="The networks that may read from `listen`.")] = []
    driver: Annotated[
        Literal["auto", "af_packet", "af_xdp", "netmap"], Field(description='For `"port"`: how frames are written.')
    ] = "auto"
    enabled: Annotated[bool, Field(description="Switching it off also stops the plaintext of open flows.")] = True
    flow_bytes: Annotated[
        int | None, Field(description="Mirror only this many bytes of each flow.", ge=1, le=1125899906842624)
    ] = None
    group: Annotated[str | None, Field(description="The outputs of one group share the flows.")] = None
    hardware_address: Annotated[
        str | None,
        Field(
            description='For `"port"`: the output is down while the interface has another address. Learned at first use if unset.',
            examples=["02:00:5e:10:00:01"],
        ),
    ] = None
    kind: Annotated[Literal["port", "vxlan", "pcap_over_ip"], Field(description="How the plaintext leaves.")] = "port"
    listen: Annotated[
        str | None, Field(description='For `"pcap_over_ip"`: serve readers here, in place of `address`.')
    ] = None
    mtu: Annotated[
        int | None,
        Field(
            description="The largest IP packet. If unset: the port's MTU, 1450 for VXLAN (1430 over IPv6), or 1500.",
            ge=576,
            le=65535,
        ),
    ] = None
    name: Annotated[str, Field(description="For rules and events: up to 32 of a-z, 0-9, `-` and `_`.")]
    origin_mac: Annotated[
        str | None, Field(description="The origin's hardware address in the frames.", examples=["02:00:5e:10:00:01"])
    ] = None
    port: Annotated[str | None, Field(description='For `"port"`: the interface. It must have no address.')] = None
    port_map: Annotated[
        list[PortMap], Field(description="Show the origin's port as another, such as 443 as 80.", validate_default=True)
    ] = []
    tls: Annotated[bool, Field(description='For `"pcap_over_ip"`: wrap the stream in TLS.')] = False
    tls_ca: Annotated[str | None, Field(description="The roots that the reader's certificate must lead to.")] = None
    tls_certificate: Annotated[str | None, Field(description="This box's certificate and chain.")] = None
    tls_key: Annotated[str | None, Field(description="That certificate's key.")] = None
    tls_name: Annotated[
        str | None, Field(description="The name that the certificate at `address` must have, in place of that address.")
    ] = None
    vlan: Annotated[int | None, Field(description="Tag each frame with this VLAN.", ge=1, le=4094)] = None
    vni: Annotated[int, Field(description='For `"vxlan"`: the network identifier.', ge=0, le=16777215)] = 1


class Policy(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    block_message: Annotated[str | None, Field(description="Plain text for that page, such as whom to call.")] = None
    block_page: Annotated[bool, Field(description="Show browsers a page in place of a TLS alert.")] = False
    bypass_files: Annotated[list[str], Field(description="Lists that are bypassed before any rule.")] = []
    bypass_lists: Annotated[list[str], Field(description="Bypassed unless a rule matches first.")] = [
        "finance",
        "health",
        "pinning",
    ]
    default: Annotated[
        Literal["inspect", "bypass", "block"], Field(description="For flows that nothing else matches.")
    ] = "inspect"
    mode: Annotated[
        Literal["enforce", "observe"],
        Field(description='`"observe"` decrypts and blocks nothing, and reports what would have happened.'),
    ] = "enforce"


class Pool(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    backends: Annotated[list[Backend], Field(description="The servers.", validate_default=True)] = []
    connect_millis: Annotated[
        int, Field(description="How long a backend may take to accept a connection.", ge=10, le=600000)
    ] = 3000
    health: Annotated[HealthCheck | None, Field(description="How the backends are checked.")] = None
    max_pending: Annotated[
        int,
        Field(description="The most connections that one worker may be setting up to one backend.", ge=1, le=1000000),
    ] = 256
    method: Annotated[
        Literal["round_robin", "least_connections", "hash"],
        Field(description='How a backend is chosen. `"hash"` goes by the client\'s address. DSR always hashes.'),
    ] = "round_robin"
    name: Annotated[str, Field(description="For virtual servers and the status: up to 32 of a-z, 0-9, `-` and `_`.")]
    proxy_protocol: Annotated[
        Literal["off", "v1", "v2"], Field(description="Tell the backend the client's address in a PROXY header.")
    ] = "off"
    retries: Annotated[
        int, Field(description="How many other backends are tried after one fails to connect.", ge=0, le=16)
    ] = 2
    tls: Annotated[bool, Field(description="Speak TLS to the backends, and verify them.")] = False
    tls_ca: Annotated[
        str | None, Field(description="The roots for the backends' certificates; those for origins if unset.")
    ] = None
    tls_name: Annotated[
        str | None,
        Field(
            description="The name that is sent to backends as SNI, and that their certificates must hold; their address if unset."
        ),
    ] = None


class Rule(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    action: Annotated[Literal["inspect", "bypass", "block"], Field(description="What becomes of the flow.")]
    alpn: Annotated[list[str], Field(description="A protocol that the client offers.")] = []
    bad_origin: Annotated[
        Literal["refuse", "warn"] | None,
        Field(
            description='Inspect: `"warn"` shows the client a leaf under an untrusted CA if the origin does not verify.'
        ),
    ] = None
    clients: Annotated[list[str], Field(description="The client's networks or addresses.")] = []
    destinations: Annotated[list[str], Field(description="The origin's networks or addresses.")] = []
    downgrade_http2: Annotated[bool, Field(description="Inspect: keep the flow from using HTTP/2.")] = False
    enabled: Annotated[bool, Field(description="A disabled rule is checked, and never matches.")] = True
    expires: Annotated[
        str | None,
        Field(
            description="From then on the rule does not match.", examples=["2027-03-31", "2027-03-31T18:00:00+02:00"]
        ),
    ] = None
    issuers: Annotated[
        list[str],
        Field(description="Any CA on the origin's verified path: its SHA-256, its whole subject, or its CN or O."),
    ] = []
    ja4: Annotated[list[str], Field(description="Whole JA4 fingerprints of the hello.")] = []
    lists: Annotated[
        list[str], Field(description="Names of lists. One condition together with `names`: either may match.")
    ] = []
    min_tls: Annotated[
        Literal["1.2", "1.3"] | None, Field(description="Inspect: the oldest version on either leg.")
    ] = None
    name: Annotated[str | None, Field(description="Unique; events and hit counts use it.")] = None
    names: Annotated[list[str], Field(description="Patterns, as in a list.")] = []
    note: Annotated[str | None, Field(description="For people.")] = None
    outputs: Annotated[
        list[str] | None,
        Field(
            description='Where the plaintext goes: names of outputs, loops and groups, `"pcap"` and `"capture"`. Everywhere if unset.'
        ),
    ] = None
    ports: Annotated[list[Span1 | str], Field(description="The origin's port.", validate_default=True)] = []
    proof: Annotated[bool, Field(description="Whether a bypass by name needs the origin to prove that name.")] = True
    revocation: Annotated[
        Literal["off", "soft", "strict"] | None, Field(description="Inspect and bypass: replaces that setting.")
    ] = None
    tls: Annotated[bool | None, Field(description="Whether the flow is TLS.")] = None
    vlans: Annotated[list[Span1 | str], Field(description="The VLAN, from 0 to 4094.", validate_default=True)] = []


class Stack(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
    )
    ca: Annotated[list[str], Field(description="Serves each CA's certificate and CRL in it.")] = []
    name: Annotated[str, Field(description="Its name in events.")]
    ports: Annotated[list[StackPort], Field(description="Its ports and VLANs.")]
    proxy: Annotated[list[str], Field(description="Its explicit proxy.")] = []
    routes: Annotated[
        list[StackRoute], Field(description="How it reaches networks other than its ports' own.", validate_default=True)
    ] = []
    transparent: Annotated[list[str], Field(description="Where its intercepted traffic goes.")] = []
    workers: Annotated[int, Field(description="How many workers run in it.", ge=1, le=256)] = 1


class Config(BaseModel):
    """
    Margay's configuration. A setting that is left out has its default.
    """

    model_config = ConfigDict(
        extra="forbid",
    )
    bridge: Annotated[Bridge | None, Field(description="The packet engine: a bump in the wire.")] = None
    ca: Annotated[Ca | None, Field(description="The CA's endpoint, keys and ledger.")] = None
    dns: Annotated[Dns | None, Field(description="Name resolution.")] = None
    events: Annotated[Events | None, Field(description="The event file and the spool.")] = None
    forging: Annotated[Forging | None, Field(description="Forged leaves.")] = None
    format: Annotated[int, Field(description="The version of the document. A newer one is refused.", ge=1, le=1)] = 1
    inbound: Annotated[list[Inbound], Field(description="The organisation's own servers.", validate_default=True)] = []
    limits: Annotated[Limits | None, Field(description="Capacity and overload.")] = None
    lists: Annotated[list[List], Field(description="Named sets of patterns.", validate_default=True)] = []
    loops: Annotated[
        list[Loop], Field(description="Inline IPS devices that the plaintext must cross.", validate_default=True)
    ] = []
    management: Annotated[Management | None, Field(description="The management API.")] = None
    mirror: Annotated[Mirror | None, Field(description="The plaintext mirror in rotating files.")] = None
    node: Annotated[str | None, Field(description="This box's name in events; the host name if unset.")] = None
    outputs: Annotated[
        list[Output], Field(description="Sensors that get a copy of the plaintext.", validate_default=True)
    ] = []
    parent: Annotated[Parent | None, Field(description="The parent proxy.")] = None
    pinning: Annotated[Pinning | None, Field(description="Clients that pin certificates.")] = None
    policy: Annotated[Policy | None, Field(description="What becomes of flows that no rule matches.")] = None
    pools: Annotated[list[Pool], Field(description="The backends of those services.", validate_default=True)] = []
    proxy: Annotated[Proxy | None, Field(description="The explicit proxy.")] = None
    responder: Annotated[Responder | None, Field(description="Stateless HTTP on the bridged link.")] = None
    rules: Annotated[list[Rule], Field(description="The first rule that matches decides.", validate_default=True)] = []
    stacks: Annotated[
        list[Stack], Field(description="Network stacks for workers of the socket engine.", validate_default=True)
    ] = []
    tests: Annotated[list[Test], Field(description="What must stay true.", validate_default=True)] = []
    timeouts: Annotated[Timeouts | None, Field(description="How long each step may take.")] = None
    tls: Annotated[Tls | None, Field(description="Handshakes on both legs.")] = None
    transparent: Annotated[Transparent | None, Field(description="Traffic that the firewall redirects.")] = None
    trust: Annotated[Trust | None, Field(description="How origins are verified.")] = None
    virtual_servers: Annotated[
        list[VirtualServer], Field(description="The services that this box publishes.", validate_default=True)
    ] = []
    workers: Annotated[int | None, Field(description="One for each usable core if unset.", ge=1, le=256)] = None
