package scenarios_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/culvert/culvert/pipe/transport"
)

// The runner has its own copy of the wire format, so that a mistake in the SDK's cannot cancel out.
var types = map[string]byte{
	"Hello": 0x01, "Welcome": 0x02, "Close": 0x03, "Ping": 0x04, "Pong": 0x05,
	"Join": 0x10, "Joined": 0x11, "Leave": 0x12, "Ended": 0x13, "MemberJoined": 0x14, "MemberLeft": 0x15,
	"Credit": 0x16, "Block": 0x17, "Refused": 0x18, "Permitted": 0x19,
	"MemberAway": 0x1a, "Ack": 0x1b, "Moving": 0x1c, "Hearing": 0x1d, "Data": 0x20,
	"StreamOpen": 0x30, "StreamAccept": 0x31, "StreamData": 0x32, "StreamCredit": 0x33, "StreamEnd": 0x34, "StreamClose": 0x35,
	"SharedData": 0x36,
}

const (
	moreFlag, countedFlag, levelFlag, deliveryBits = 4, 16, 64, 3
	maxPart, partOverhead, nonceSize               = 16384, 64, 16
)

// relay is a transport whose far end a scenario plays.
type relay struct {
	transport.Transport // a client never calls Listen
	*connection         // the newest, until a step chooses another

	connections []*connection

	dialled chan *connection
	readers sync.WaitGroup
	frames  [][]byte // each is a type and a body, and waits for a step to take it
	nonce   []byte
}

type connection struct {
	net.Conn
	arrived chan []byte
	opened  time.Time
	silent  bool
	ping    uint64 // the last that has no answer
	ended   []byte // channels
	totals  map[byte]int
}

type clientEnd struct{ net.Conn }

func (clientEnd) Info() transport.Info { return transport.Info{Transport: "scripted"} }

func (*relay) Name() string { return "scripted" }

func (r *relay) Dial(context.Context, string, *tls.Config) (transport.Conn, error) {
	near, far := net.Pipe()
	c := &connection{Conn: far, arrived: make(chan []byte, 4096), opened: time.Now(), totals: map[byte]int{}}
	r.readers.Go(func() {
		for in := bufio.NewReader(far); ; {
			kind, _ := in.ReadByte() // a failure shows in the next read too
			size, err := binary.ReadUvarint(in)
			if err != nil {
				return
			}
			body := make([]byte, size)
			if _, err := io.ReadFull(in, body); err == nil {
				c.arrived <- append([]byte{kind}, body...)
			}
		}
	})
	r.dialled <- c
	return clientEnd{near}, nil
}

func (c *connection) say(words []string) {
	kind, known := types[words[0]]
	if !known {
		kind = encode(words[:1])[0]
	}
	body := encode(words[1:])
	if kind == types["Ended"] {
		c.ended = append(c.ended, body[0])
	}
	_, _ = c.Write(append([]byte{kind}, counted(body)...)) // the client may have hung up
}

func (r *relay) answerPings() {
	for _, c := range r.connections {
		if c.ping > 0 && !c.silent {
			c.say(strings.Fields(fmt.Sprint("Pong ", c.ping, time.Since(c.opened).Microseconds())))
			c.ping = 0
		}
	}
}

// receive sorts what the client has written.
func (r *relay) receive() error {
	for len(r.dialled) > 0 {
		r.connection = <-r.dialled
		r.connections = append(r.connections, r.connection)
	}
	for r.connection != nil && len(r.arrived) > 0 {
		frame := <-r.arrived
		kind := frame[0]
		first, rest := cutUint(frame[1:])
		switch {
		case kind == types["Ping"]:
			r.ping = first
		case kind == types["Credit"], kind == types["StreamCredit"]:
			granted, _ := cutUint(rest)
			r.totals[kind] += int(granted)
		case kind == types["Ack"]:
			received, _ := cutUint(rest)
			r.totals[kind] = int(received)
		case kind == types["Data"], kind == types["StreamData"]:
			if size := r.addPart(frame); size > maxPart {
				return fmt.Errorf("a part has %d bytes", size)
			}
		case kind == types["Pong"]:
		case kind == types["Leave"] && (r.silent || slices.Contains(r.ended, frame[1])):
		case kind == types["StreamClose"] && len(r.ended) > 0:
		case kind == types["Close"] && bytes.HasPrefix(frame[1:], counted([]byte("left"))):
		default:
			r.frames = append(r.frames, frame)
		}
	}
	return nil
}

// addPart joins a payload to the frame before, if it continues that. Channels and streams here take one byte.
func (r *relay) addPart(frame []byte) (size int) {
	isData, payload := frame[0] == types["Data"], frame[2:]
	if isData {
		_, payload = cutUint(frame[3:])
		if frame[2]&countedFlag != 0 {
			_, payload = cutUint(payload)
		}
		if frame[2]&levelFlag != 0 {
			_, payload = cutUint(payload)
		}
		route, rest := cutUint(payload)
		payload = rest[route:]
	}
	if !isData || frame[2]&deliveryBits == 0 {
		r.totals[frame[0]] += len(payload) + partOverhead
	}
	last := len(r.frames) - 1
	if last < 0 || !bytes.HasPrefix(r.frames[last], frame[:2]) || isData && r.frames[last][2] != frame[2]|moreFlag {
		r.frames = append(r.frames, frame)
		return len(payload)
	}
	if isData {
		r.frames[last][2] = frame[2]
	}
	r.frames[last] = append(r.frames[last], payload...)
	return len(payload)
}

// take removes the next frame if it is the one described.
func (r *relay) take(words []string) bool {
	if len(r.frames) == 0 || r.frames[0][0] != types[words[0]] {
		return false
	}
	rest, ok := r.frames[0][1:], true
	for _, word := range words[1:] {
		switch word {
		case "...":
			rest = nil
		case "any-nonce":
			rest = rest[nonceSize:]
		case "new-nonce", "same-nonce":
			ok, rest = bytes.Equal(rest[:nonceSize], r.nonce) == (word == "same-nonce"), rest[nonceSize:]
		default:
			rest, ok = bytes.CutPrefix(rest, encode([]string{word}))
		}
		if !ok {
			return false
		}
	}
	if len(rest) > 0 {
		return false
	}
	if words[0] == "Join" {
		_, afterWindow := cutUint(r.frames[0][2:])
		r.nonce = afterWindow[1:][:nonceSize]
	}
	r.frames = r.frames[1:]
	return true
}

func encode(fields []string) (body []byte) {
	for _, field := range fields {
		switch n, err := strconv.ParseUint(field, 10, 64); {
		case err == nil:
			body = binary.AppendUvarint(body, n)
		case field[0] == '"':
			body = append(body, counted([]byte(field[1:len(field)-1]))...)
		case field[0] == '[':
			body = append(body, counted(encode(strings.Fields(strings.ReplaceAll(field[1:len(field)-1], ",", " "))))...)
		default:
			body = append(body, field...)
		}
	}
	return body
}

func counted(data []byte) []byte {
	return append(binary.AppendUvarint(nil, uint64(len(data))), data...)
}

func cutUint(data []byte) (uint64, []byte) {
	value, size := binary.Uvarint(data)
	return value, data[size:]
}
