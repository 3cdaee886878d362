// A wire between two interfaces that loses, delays, drops, resets and edits as it is told.
//
// Each line of standard input is a JSON object of changes to the script. The answer is a line of counts.
package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"log"
	"math/rand"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// A virtio header precedes each frame, so that offloaded ones cross unchanged.
	offloadSize   = 10
	needsChecksum = 1

	packetAuxdata        = 8
	packetVnetHeader     = 15
	packetIgnoreOutgoing = 23
	vlanValid            = 0x10
	everyProtocol        = 0x0300 // ETH_P_ALL, in network order

	rst, ack = 4, 16
)

var big = binary.BigEndian

var (
	lock   sync.Mutex
	script struct {
		Loss        float64
		Seed        int64
		DelayMillis int `json:"delay_millis"`
		Drop, Reset string
		Find, Put   string
		Dead        bool
	}
	counts    = map[string]int{"passed": 0, "lost": 0, "dropped": 0, "reset": 0, "edited": 0}
	chance    = rand.New(rand.NewSource(0))
	condemned = map[string]bool{}
)

type port struct {
	socket int
	queue  chan delayed
}

type delayed struct {
	frame []byte
	due   time.Time
}

// A segment's parts are views of its frame.
type segment struct{ frame, ip, addresses, tcp, payload []byte }

func main() {
	inside, outside := open(os.Args[1]), open(os.Args[2])
	changes := json.NewDecoder(os.Stdin)
	changes.DisallowUnknownFields()
	var start sync.Once
	for {
		next := script
		err := changes.Decode(&next)
		if err == io.EOF {
			return
		}
		check(err)
		if len(next.Find) != len(next.Put) {
			log.Fatal("find and put differ in length")
		}
		lock.Lock()
		if next.Seed != script.Seed {
			chance.Seed(next.Seed)
		}
		script = next
		check(json.NewEncoder(os.Stdout).Encode(counts))
		lock.Unlock()
		start.Do(func() {
			go carry(inside, outside)
			go carry(outside, inside)
		})
	}
}

func open(name string) *port {
	device, err := net.InterfaceByName(name)
	check(err)
	socket, err := syscall.Socket(syscall.AF_PACKET, syscall.SOCK_RAW, 0)
	check(err)
	for _, option := range []int{packetAuxdata, packetVnetHeader, packetIgnoreOutgoing} {
		check(syscall.SetsockoptInt(socket, syscall.SOL_PACKET, option, 1))
	}
	check(syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_RCVBUFFORCE, 32<<20))
	check(syscall.Bind(socket, &syscall.SockaddrLinklayer{Protocol: everyProtocol, Ifindex: device.Index}))
	opened := &port{socket, make(chan delayed, 1<<16)}
	go func() {
		for next := range opened.queue {
			time.Sleep(time.Until(next.due))
			opened.send(next.frame)
		}
	}()
	return opened
}

// A link that is down loses the frame, as a real one does.
func (p *port) send(frame []byte) { _, _ = syscall.Write(p.socket, frame) }

func carry(from, to *port) {
	buffer, control := make([]byte, 1<<17), make([]byte, 64)
	for {
		size, _, _, _, err := syscall.Recvmsg(from.socket, buffer, control, 0)
		if err != nil {
			continue
		}
		frame := restoreTag(buffer[:size], control[syscall.CmsgLen(0):])
		lock.Lock()
		fate, delay := judge(frame, from, to), time.Duration(script.DelayMillis)*time.Millisecond
		counts[fate]++
		lock.Unlock()
		if fate != "passed" && fate != "edited" {
			continue
		}
		if delay == 0 {
			to.send(frame)
		} else {
			to.queue <- delayed{bytes.Clone(frame), time.Now().Add(delay)}
		}
	}
}

// The kernel takes the outer tag out of every frame that it receives.
func restoreTag(frame, details []byte) []byte {
	native := binary.NativeEndian
	if native.Uint32(details)&vlanValid == 0 {
		return frame
	}
	tag := big.AppendUint16(big.AppendUint16(nil, native.Uint16(details[18:])), native.Uint16(details[16:]))
	if frame[0]&needsChecksum != 0 {
		native.PutUint16(frame[6:], native.Uint16(frame[6:])+4)
	}
	return slices.Insert(frame, offloadSize+12, tag...)
}

func judge(frame []byte, from, to *port) string {
	if script.Dead || chance.Float64() < script.Loss {
		return "lost"
	}
	s, isTCP := parse(frame)
	has := func(text string) bool { return text != "" && bytes.Contains(s.payload, []byte(text)) }
	switch {
	case !isTCP:
		return "passed"
	case len(condemned) > 0 && condemned[s.flow()]:
		return "dropped"
	case has(script.Drop):
		condemned[s.flow()] = true
		return "dropped"
	case has(script.Reset):
		condemned[s.flow()] = true
		to.send(s.reset(false))
		from.send(s.reset(true))
		return "reset"
	case has(script.Find):
		copy(s.payload, bytes.ReplaceAll(s.payload, []byte(script.Find), []byte(script.Put)))
		if frame[0]&needsChecksum == 0 {
			s.sum()
		}
		return "edited"
	}
	return "passed"
}

func parse(frame []byte) (s segment, isTCP bool) {
	rest := frame[offloadSize+12:]
	if big.Uint16(rest) == 0x8100 {
		rest = rest[4:]
	}
	kind, ip := big.Uint16(rest), rest[2:]
	switch {
	case kind == 0x0800 && len(ip) >= 40 && ip[9] == syscall.IPPROTO_TCP:
		s = segment{frame: frame, ip: ip[:20], addresses: ip[12:20], tcp: ip[20:big.Uint16(ip[2:])]}
	case kind == 0x86dd && len(ip) >= 60 && ip[6] == syscall.IPPROTO_TCP:
		s = segment{frame: frame, ip: ip[:40], addresses: ip[8:40], tcp: ip[40 : 40+int(big.Uint16(ip[4:]))]}
	default:
		return s, false
	}
	s.payload = s.tcp[s.tcp[12]>>4*4:]
	return s, true
}

// The same for both directions.
func (s segment) flow() string {
	half := len(s.addresses) / 2
	source, destination := string(s.addresses[:half])+string(s.tcp[:2]), string(s.addresses[half:])+string(s.tcp[2:4])
	return min(source, destination) + max(source, destination)
}

// A reset in place of the segment, or in answer to it.
func (s segment) reset(answer bool) []byte {
	// Views of one array that run to its end differ in capacity by their distance.
	frame := bytes.Clone(s.frame[:cap(s.frame)-cap(s.tcp)+20])
	clear(frame[:offloadSize])
	ip := frame[len(frame)-20-len(s.ip):]
	frame[len(frame)-8], frame[len(frame)-7] = 5<<4, rst|ack
	if len(s.ip) == 20 {
		big.PutUint16(ip[2:], 40)
		clear(ip[10:12])
		big.PutUint16(ip[10:], checksum(ip[:20]))
	} else {
		big.PutUint16(ip[4:], 20)
	}
	made, _ := parse(frame)
	if answer {
		for _, pair := range [][]byte{frame[offloadSize:][:12], made.addresses, made.tcp[:4], made.tcp[4:12]} {
			copy(pair, slices.Concat(pair[len(pair)/2:], pair[:len(pair)/2]))
		}
	}
	made.sum()
	return frame
}

func (s segment) sum() {
	clear(s.tcp[16:18])
	pseudo := big.AppendUint16([]byte{0, syscall.IPPROTO_TCP}, uint16(len(s.tcp)))
	big.PutUint16(s.tcp[16:], checksum(slices.Concat(s.addresses, pseudo, s.tcp)))
}

func checksum(data []byte) uint16 {
	total := 0
	for at, value := range data {
		total += int(value) << (8 - at%2*8)
	}
	for total > 0xffff {
		total = total>>16 + total&0xffff
	}
	return ^uint16(total)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
