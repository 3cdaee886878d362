"""The proxies that Margay is compared with. None logs, and each that decrypts verifies the origin."""

from .contender import LISTEN, PORT, Contender, Proxy
from .identity import make_identity
from .lab import BOX_IP, CIPHER, ORIGIN_IP, Lab
from .process import Argv, Process


def sslsplit(lab: Lab, program: str, flags: Argv = (), engine: str = "netfilter") -> Proxy:
    ca = make_identity(lab.dir / "proxy-ca")
    leaf = make_identity(lab.dir / "proxy-leaf", ca)
    argv: Argv = [
        *(program, "-c", ca.cert, "-k", ca.key, "-K", leaf.key, "-o", "VerifyPeer=yes"),
        *(*flags, "ssl", BOX_IP, str(PORT), engine),
    ]
    env = openssl_env(lab, "NumTickets = 0")  # with tickets, each first response stalls for 40 ms
    return Proxy(lab.serve("box", "sslsplit", argv, LISTEN, env), ca.cert)


def haproxy(lab: Lab, program: str) -> Proxy:
    ca = make_identity(lab.dir / "proxy-ca")
    leaf = make_identity(lab.dir / "proxy-leaf", ca).bundle(lab.dir / "haproxy.pem")
    lines = f"""bind {LISTEN} ssl crt {leaf} no-tls-tickets
    server origin {ORIGIN_IP}:443 ssl sni ssl_fc_sni verify required ca-file {lab.origin_ca.cert} no-ssl-reuse"""
    return Proxy(serve_haproxy(lab, program, lines), ca.cert)


def haproxy_relay(name: str, options: str = "") -> Contender:
    """HAProxy passing TCP on, without decrypting it."""

    def launch(lab: Lab, program: str) -> Proxy:
        lines = f"bind {LISTEN}\nserver origin {ORIGIN_IP}:443\n{options}"
        return Proxy(serve_haproxy(lab, program, lines), lab.origin_ca.cert)

    return Contender(name, "haproxy", launch)


def nginx(lab: Lab, _program: str) -> Proxy:
    ca = make_identity(lab.dir / "proxy-ca")
    leaf = make_identity(lab.dir / "proxy-leaf", ca)
    stream = f"""stream {{ server {{
        listen {LISTEN} ssl backlog=4096;
        ssl_certificate {leaf.cert}; ssl_certificate_key {leaf.key};
        ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites {CIPHER};
        ssl_session_tickets off; ssl_session_cache off;
        proxy_pass {ORIGIN_IP}:443; proxy_buffer_size 64k;
        proxy_ssl on; proxy_ssl_protocols TLSv1.3; proxy_ssl_session_reuse off;
        proxy_ssl_server_name on; proxy_ssl_name $ssl_server_name;
        proxy_ssl_verify on; proxy_ssl_trusted_certificate {lab.origin_ca.cert};
    }} }}"""
    return Proxy(lab.serve_nginx("box", "nginx", LISTEN, stream, modules=["stream"]), ca.cert)


def serve_haproxy(lab: Lab, program: str, proxy_lines: str) -> Process:
    config = lab.write(
        "haproxy.cfg",
        f"""global
        nbthread 1
        maxconn 6000
        tune.bufsize 65536
        tune.pipesize 262144
        tune.ssl.cachesize 0
        listen lab
        mode tcp
        timeout connect 10s
        timeout client 600s
        timeout server 600s
        {proxy_lines}""",
    )
    return lab.serve("box", "haproxy", [program, "-db", "-f", config], LISTEN, openssl_env(lab))


def openssl_env(lab: Lab, extra: str = "") -> dict[str, str]:
    """Give an OpenSSL program the lab's cipher and, as its default trust store, the origin's root."""
    config = lab.write(
        "openssl.cnf",
        f"""openssl_conf = init
        [init]
        ssl_conf = ssl
        [ssl]
        system_default = defaults
        [defaults]
        Ciphersuites = {CIPHER}
        {extra}""",
    )
    return {"OPENSSL_CONF": str(config), "SSL_CERT_FILE": str(lab.origin_ca.cert), "SSL_CERT_DIR": str(lab.www)}


SSLSPLIT = Contender("sslsplit", "sslsplit", sslsplit, group="p256")  # it refuses a client that offers only X25519
# These two forge nothing: they decrypt with one fixed certificate, for one fixed origin.
HAPROXY = Contender("haproxy", "haproxy", haproxy)
NGINX = Contender("nginx", "nginx", nginx)
# Whether splicing beats copying depends on the kernel and the interface, so an operator would try both.
RELAYS = [
    haproxy_relay("haproxy-copy"),
    haproxy_relay("haproxy-splice", "option splice-request\noption splice-response"),
]
