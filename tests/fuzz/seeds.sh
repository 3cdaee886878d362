#!/usr/bin/env bash
# Writes a few valid inputs into corpus/TARGET/, from which the fuzzers find the rest.
set -euo pipefail
cd "$(dirname "$0")"

# seed TARGET NAME PART...: the parts are joined, and may hold backslash escapes.
seed() {
    mkdir -p "corpus/$1"
    printf '%b' "${@:3}" >"corpus/$1/seed-$2"
}

# hex DIGITS...: the same bytes as escapes.
hex() {
    printf '%s' "$@" | sed 's/../\\x&/g'
}

# Version, random, session ID, suites, compression; then the name, ALPN, groups, schemes, versions, key share and PSK.
hello=$(hex 0303 "$(printf '%064d' 0)" 00 00041301c02b 0100 004a \
    0000000600040000 0161 001000050003026832 000a000400020017 000d000400020403 002b00050403040303 \
    0033000700050017000100 0029000f 0008000201020000000000030200ff)
seed hello whole "$(hex 160301007b 01000077)" "$hello"
seed hello split "$(hex 1603010002 0100 1603010079 0077)" "$hello"
seed hello sslv2 "$(hex 801c010303000300000010)"

mkdir -p corpus/der
openssl req -x509 -newkey ed25519 -nodes -keyout /dev/null -subj /CN=a -outform DER -out corpus/der/seed-certificate \
    -addext 'authorityInfoAccess=OCSP;URI:http://a.test/o,caIssuers;URI:http://a.test/i' \
    -addext 'crlDistributionPoints=URI:http://a.test/c'

seed host name 'A_b.example.test.'
seed host address '[::ffff:192.0.2.1]'

seed proxy connect 'CONNECT [::1]:443 HTTP/1.1\r\nHost: a\r\n\r\n'
seed proxy length 'POST http://a:81/p?q HTTP/1.1\r\nContent-Length: 1\r\nProxy-Authorization: x\r\n\r\n'
seed proxy chunked 'PUT http://a/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n'
seed proxy socks "$(hex 050100 05010003 0161 01bb)"

seed http_body chunks '1\r\na\r\nA;x=y\r\n0123456789\r\n0\r\nA: b\r\n\r\n'

seed pcapng block "$(hex 06000000 24000000 00000000 0000000000000000 01000000 01000000 61000000 24000000)"

macs=020000000001020000000002
syn=c00000500000000100000000a002ffff00000000020405b40402080a000000010000000001030307
v4=0a0000010a000002
v6=$(printf 'fd%030d' 1 2)
seed tcp_header syn "$(hex "$syn")"
seed tcp_header sack "$(hex c00000500000000100000002 8010ffff00000000 0101050a0000000300000004)"
for target in dsr frame hook; do
    seed $target v4 "$(hex $macs 81000007 0800 4500003c0000400040060000 $v4 $syn)"
    seed $target v6 "$(hex $macs 86dd 6000000000302c40 "$v6" 0600000000000001 $syn)"
    seed $target icmp "$(hex $macs 0800 450000380000000040010000 $v4 0304000000000500 \
        450005dc0000400040060000 $v4 c000005000000001)"
    seed $target arp "$(hex $macs 0806 0001080006040001 020000000002 0a000001 000000000000 0a000002)"
    seed $target solicitation "$(hex $macs 86dd 6000000000183aff "$v6" 8700000000000000 "${v6:32}")"
done
seed dsr fragments "$(hex $macs 0800 4500001c0001000140110000 $v4 0000000000000000 a5 \
    $macs 0800 4500001c0001200040110000 $v4 c000005000100000)"
seed dsr error "$(hex $macs 0800 450000380000000040010000 $v4 0304000000000500 \
    450005dc0000400040060000 0a0000020a000001 0050c00000000001)"
seed dsr tarpit "$(hex $macs 0800 4500003c0000400040060000 0a0000030a000002 $syn)"
seed dsr check "$(hex $macs 0800 450000280000400040060000 0a0000020a000009 0050c000 0000000100000001 5012ffff00000000)"
seed hook request 'GET /1k?a HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: 0\r\n\r\n'

seed config toml 'workers = 2\n[proxy]\nlisten = ["127.0.0.1:3128"]\nclients = ["10.0.0.0/8"]\n' \
    '[dns.hosts]\n"a.test" = ["::1"]\n[tls]\non_client_cert = "bypass"\n[mirror]\npcap = "a"\nmtu = 1500\n'
seed config json '{"format": 1, "node": "a", "limits": {"flows": 10}, "timeouts": {"idle_seconds": 5}}'
seed config utf16 "$(hex fffe 7b00 7d00)"

seed list lines '.a.test # expires=2030-01-31\n0.0.0.0 b.test\n@@||c.a.test^\nhttps://d.test:1/x\na.*.e.test\n192.0.2.0/24\n'
seed list sheet 'Title;;\r\nDomain;Note;Expires\r\na.test;"b;c";31.01.2030\r\n'
seed list microsoft '[{"category": "Allow", "urls": ["*.a.test"], "ips": ["2001:db8::/32"]}]'
