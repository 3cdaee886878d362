/*
 * Checks what the Rust code declares by hand against FreeBSD's own headers. It is compiled and never run.
 * Each number here appears again in the named file, as a constant or in a const assertion.
 */
#include <sys/param.h>
#include <sys/disk.h>
#include <sys/filio.h>
#include <sys/ioccom.h>
#include <sys/jail.h>
#include <sys/socket.h>
#include <sys/sockio.h>
#include <sys/ktls.h>

#include <crypto/cryptodev.h>

#include <net/if.h>
#include <net/netmap.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <net/pfvar.h>

#include <fcntl.h>
#include <stddef.h>
#include <unistd.h>

#define EQUAL(expression, value) _Static_assert((expression) == (value), #expression " is not " #value)
#define FIELD(type, name, offset, size) \
	EQUAL(offsetof(type, name), offset); \
	EQUAL(sizeof(((type *)0)->name), size)

EQUAL(__FreeBSD_version / 100000, 15);

/* src/dataplane/os/src/drive.rs */
EQUAL(DIOCGFLUSH, 0x20006487);

/* src/dataplane/os/src/ktls/freebsd.rs */
EQUAL(TLS_SET_RECORD_TYPE, 1);
EQUAL(TLS_GET_RECORD, 2);
EQUAL(TCP_TXTLS_ENABLE, 39);
EQUAL(TCP_RXTLS_ENABLE, 41);
EQUAL(CRYPTO_AES_NIST_GCM_16, 25);
EQUAL(CRYPTO_CHACHA20_POLY1305, 41);
EQUAL(TLS_MAJOR_VER_ONE, 3);
EQUAL(TLS_MINOR_VER_THREE, 4);
EQUAL(sizeof(struct tls_enable), 64);
FIELD(struct tls_enable, cipher_key, 0, 8);
FIELD(struct tls_enable, iv, 8, 8);
FIELD(struct tls_enable, cipher_algorithm, 24, 4);
FIELD(struct tls_enable, cipher_key_len, 28, 4);
FIELD(struct tls_enable, iv_len, 32, 4);
FIELD(struct tls_enable, tls_vmajor, 48, 1);
FIELD(struct tls_enable, tls_vminor, 49, 1);
FIELD(struct tls_enable, rec_seq, 50, 8);
FIELD(struct tls_get_record, tls_type, 0, 1);
_Static_assert(CMSG_SPACE(sizeof(struct tls_get_record)) <= sizeof(struct cmsghdr) + 16, "Control is too small");

/* src/dataplane/os/src/net/freebsd.rs */
EQUAL(sizeof(struct pfioc_natlook), 76);
EQUAL(_Alignof(struct pfioc_natlook), 4);
FIELD(struct pfioc_natlook, saddr, 0, 16);
FIELD(struct pfioc_natlook, daddr, 16, 16);
FIELD(struct pfioc_natlook, rsaddr, 32, 16);
FIELD(struct pfioc_natlook, rdaddr, 48, 16);
FIELD(struct pfioc_natlook, sport, 64, 2);
FIELD(struct pfioc_natlook, dport, 66, 2);
FIELD(struct pfioc_natlook, rsport, 68, 2);
FIELD(struct pfioc_natlook, rdport, 70, 2);
FIELD(struct pfioc_natlook, af, 72, 1);
FIELD(struct pfioc_natlook, proto, 73, 1);
FIELD(struct pfioc_natlook, direction, 74, 1);
EQUAL(DIOCNATLOOK, 0xc04c4417);
EQUAL(PF_OUT, 2);
EQUAL(IP_BINDANY, 24);
EQUAL(IPV6_BINDANY, 64);
EQUAL(SO_REUSEPORT_LB, 0x10000);
EQUAL(FIONWRITE, 0x40046677);

/* src/dataplane/os/src/sandbox/freebsd.rs */
EQUAL(FD_RESOLVE_BENEATH, 2);
EQUAL(JAIL_CREATE, 1);
EQUAL(JAIL_ATTACH, 4);
EQUAL(JAIL_SYS_INHERIT, 2);

/* src/dataplane/os/src/netmap/ring.rs */
EQUAL(NS_BUF_CHANGED, 0x01);
EQUAL(NS_MOREFRAG, 0x20);
EQUAL(NETMAP_MAX_FRAGS, 64);
FIELD(struct netmap_if, ni_tx_rings, 24, 4);
FIELD(struct netmap_if, ni_rx_rings, 28, 4);
FIELD(struct netmap_if, ni_host_tx_rings, 36, 4);
FIELD(struct netmap_if, ring_ofs[0], 56, 8);
FIELD(struct netmap_ring, buf_ofs, 0, 8);
FIELD(struct netmap_ring, num_slots, 8, 4);
FIELD(struct netmap_ring, nr_buf_size, 12, 4);
FIELD(struct netmap_ring, head, 20, 4);
FIELD(struct netmap_ring, cur, 24, 4);
FIELD(struct netmap_ring, tail, 28, 4);
FIELD(struct netmap_ring, slot[0], 256, 16);
FIELD(struct netmap_slot, buf_idx, 0, 4);
FIELD(struct netmap_slot, len, 4, 2);
FIELD(struct netmap_slot, flags, 6, 2);
FIELD(struct netmap_slot, ptr, 8, 8);

/* src/dataplane/os/src/netmap/device.rs */
EQUAL(NETMAP_API, 14);
EQUAL(NIOCCTRL, 0xc0586997);
EQUAL(NIOCTXSYNC, 0x20006994);
EQUAL(NIOCRXSYNC, 0x20006995);
EQUAL(NETMAP_REQ_REGISTER, 1);
EQUAL(NETMAP_REQ_PORT_INFO_GET, 2);
EQUAL(NR_REG_ONE_NIC, 4);
EQUAL(NR_REG_ONE_SW, 8);
EQUAL(NR_EXCLUSIVE, 0x800);
EQUAL(NR_RX_RINGS_ONLY, 0x2000);
EQUAL(NR_NO_TX_POLL, 0x20000);
EQUAL(sizeof(struct nmreq_header), 88);
FIELD(struct nmreq_header, nr_version, 0, 2);
FIELD(struct nmreq_header, nr_reqtype, 2, 2);
FIELD(struct nmreq_header, nr_name, 8, 64);
FIELD(struct nmreq_header, nr_body, 80, 8);
EQUAL(sizeof(struct nmreq_register), 56);
FIELD(struct nmreq_register, nr_offset, 0, 8);
FIELD(struct nmreq_register, nr_memsize, 8, 8);
FIELD(struct nmreq_register, nr_host_tx_rings, 28, 2);
FIELD(struct nmreq_register, nr_host_rx_rings, 30, 2);
FIELD(struct nmreq_register, nr_mem_id, 32, 2);
FIELD(struct nmreq_register, nr_ringid, 34, 2);
FIELD(struct nmreq_register, nr_mode, 36, 4);
FIELD(struct nmreq_register, nr_flags, 48, 8);
EQUAL(sizeof(struct nmreq_port_info_get), 32);
FIELD(struct nmreq_port_info_get, nr_tx_rings, 16, 2);
FIELD(struct nmreq_port_info_get, nr_rx_rings, 18, 2);

/* src/dataplane/os/src/netmap/interface.rs */
EQUAL(SIOCSIFFLAGS, 0x80206910);
EQUAL(SIOCGIFFLAGS, 0xc0206911);
EQUAL(SIOCSIFCAP, 0x8020691e);
EQUAL(SIOCGIFCAP, 0xc020691f);
EQUAL(IFCAP_HWCSUM | IFCAP_HWCSUM_IPV6 | IFCAP_TSO | IFCAP_LRO | IFCAP_TOE | IFCAP_VLAN_HWTAGGING |
	IFCAP_VLAN_HWFILTER | IFCAP_VLAN_HWCSUM | IFCAP_VLAN_HWTSO, 0x0065c793);
EQUAL(IFF_UP, 0x1);
EQUAL(IFF_PPROMISC, 0x20000);
EQUAL(sizeof(struct ifreq), 32);
FIELD(struct ifreq, ifr_flags, 16, 2);
FIELD(struct ifreq, ifr_flagshigh, 18, 2);
FIELD(struct ifreq, ifr_reqcap, 16, 4);
FIELD(struct ifreq, ifr_curcap, 20, 4);
