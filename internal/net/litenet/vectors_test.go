package litenet

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
)

// transcript is a recording of the C# library.
type transcript struct {
	Name, ClientNumbering string
	Initial               *struct {
		Next, Base wire.Seq
		Bitmap     hexBytes
	}
	Closed    map[string]struct{ Reason, Data string }
	Datagrams []struct {
		Peer, Dir string
		MS        int
		Hex       hexBytes
		Lost      bool
		Packet    map[string]any
		Delivers  []delivery
	}
}

type delivery struct{ Mode, Hex, SHA256 string }

type hexBytes []byte

func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.DecodeString(string(text))
	return err
}

func transcripts(t testing.TB) []transcript {
	var file struct{ Sessions []transcript }
	text, err := os.ReadFile("testdata/litenetlib-sessions.json")
	if err == nil {
		err = json.Unmarshal(text, &file)
	}
	if err != nil || len(file.Sessions) == 0 {
		t.Fatal("no transcripts:", err)
	}
	return file.Sessions
}

var kindNames = []string{
	"Unreliable", "Channeled", "ReliableMerged", "Ack", "Ping", "Pong", "ConnectRequest", "ConnectAccept", "Disconnect",
	"", "MtuCheck", "MtuOk", "", "Merged", "ShutdownOk", "PeerNotFound", "InvalidProtocol",
}

// describe decodes those of a transcript's fields that the engine reads.
func describe(p wire.Packet) map[string]any {
	fields := map[string]any{"kind": kindNames[p.Kind()], "conn": p.Number()}
	switch kind := p.Kind(); {
	case kind == wire.Unreliable:
		fields["message"] = hex.EncodeToString(p.Body())
	case p.Fragmented():
		f := p.Fragment()
		fields["fragmentId"], fields["part"], fields["total"], fields["chunkLength"] = f.ID, f.Part, f.Total, len(p.Body())
		fallthrough
	case kind == wire.Channeled || kind == wire.ReliableMerged:
		fields["seq"], fields["channel"] = p.Seq(), p.Channel()
	case kind == wire.Ack:
		bitmap, _ := p.Bitmap()
		fields["base"], fields["channel"] = p.Seq(), p.Channel()
		fields["bitmap"] = hex.EncodeToString(binary.LittleEndian.AppendUint64(nil, bitmap))
	case kind == wire.Ping || kind == wire.Pong:
		fields["seq"] = p.Seq()
	case kind == wire.ConnectRequest:
		key, _ := p.Key()
		fields["protocolId"], fields["connectTime"], fields["key"] = p.ProtocolID(), p.ConnectTime(), string(key)
	case kind == wire.ConnectAccept || p.IsResume():
		id := p.Identity()
		fields["connectTime"], fields["assignedConn"], fields["peerId"] = id.ConnectTime, id.Number, id.ID
	case kind == wire.Disconnect:
		fields["connectTime"], fields["data"] = p.ConnectTime(), hex.EncodeToString(p.Body())
	}
	return fields
}

func checkDecoding(t *testing.T, p wire.Packet, want map[string]any) {
	if !p.Valid() {
		t.Fatalf("%x is refused", p)
	}
	for name, got := range describe(p) {
		if fmt.Sprint(got) != fmt.Sprint(want[name]) {
			t.Errorf("%x: %s is %v, want %v", p, name, got, want[name])
		}
	}
	if p.Kind() == wire.Merged {
		packets := unmerged(p)
		for i, inner := range want["packets"].([]any) {
			checkDecoding(t, packets[i], inner.(map[string]any))
		}
	}
}

func TestRecordedPacketsDecode(t *testing.T) {
	for _, session := range transcripts(t) {
		if session.ClientNumbering != "" {
			continue
		}
		for _, d := range session.Datagrams {
			checkDecoding(t, wire.Packet(d.Hex), d.Packet)
		}
	}
}

// listener plays one side of a recorded connection.
type listener struct {
	*recorder
	delivered []delivery
	acks      []string // every one that it could have sent so far
}

func newListener(t *testing.T, isClient bool, identity wire.Identity) *listener {
	l := &listener{recorder: &recorder{t: t, peer: newPeer(epoch, newEnvironment(isClient, 0, 0, newBudget(768<<20, defaultMaxMessageSize)), identity, serverAddr)}}
	l.peer.session = l
	l.onMessage = func(mode Mode, message []byte) {
		d := delivery{Mode: []string{"ReliableOrdered", "Unreliable", "Sequenced"}[mode], Hex: hex.EncodeToString(message)}
		if len(message) > 200 {
			d.Hex, d.SHA256 = "", fmt.Sprintf("%x", sha256.Sum256(message))
		}
		l.delivered = append(l.delivered, d)
		l.noteAck()
	}
	return l
}

func (l *listener) noteAck() {
	c := &l.peer.conn
	l.acks = append(l.acks, string(wire.AppendAck(nil, c.identity.Number, c.receiver.base, c.receiver.bitmap)))
}

func TestRecordedMessagesAndAcks(t *testing.T) {
	discard := &packer{emit: func([]byte) {}}
	for _, session := range transcripts(t) {
		t.Run(session.Name, func(t *testing.T) {
			listeners := map[string]*listener{} // by connection and the direction heard
			if start := session.Initial; start != nil {
				l := newListener(t, false, wire.Identity{})
				bitmap := binary.LittleEndian.Uint64(start.Bitmap)
				l.peer.conn.receiver = receiver{next: start.Next, base: start.Base, bitmap: bitmap}
				listeners["clientc2s"], listeners["clients2c"] = l, newListener(t, true, wire.Identity{})
			}
			for i, d := range session.Datagrams {
				datagram := wire.Packet(d.Hex)
				if datagram.Kind() == wire.ConnectAccept {
					listeners[d.Peer+"c2s"] = newListener(t, false, datagram.Identity())
					listeners[d.Peer+"s2c"] = newListener(t, true, datagram.Identity())
				}
				opposite := map[string]string{"c2s": "s2c", "s2c": "c2s"}[d.Dir]
				to, from := listeners[d.Peer+d.Dir], listeners[d.Peer+opposite]
				if to == nil {
					if len(d.Delivers) > 0 {
						t.Fatalf("datagram %d delivers without a connection", i)
					}
					continue
				}
				for _, p := range unmerged(datagram) {
					if p.Kind() == wire.Ack && !slices.Contains(from.acks, string(p)) {
						t.Errorf("datagram %d: the engine would never have sent the ack %x", i, p)
					}
				}
				// The server answers PeerNotFound to what it took for a stranger's.
				turnedAway := i+1 < len(session.Datagrams) && string(session.Datagrams[i+1].Hex) == "\x0f"
				if d.Lost || turnedAway {
					continue
				}
				to.delivered = nil
				to.peer.receive(epoch.Add(time.Duration(d.MS)*time.Millisecond), datagram, discard)
				to.noteAck()
				if !slices.Equal(to.delivered, d.Delivers) {
					t.Errorf("datagram %d delivered %v, want %v", i, to.delivered, d.Delivers)
				}
			}
			reasons := map[string]Reason{"RemoteConnectionClose": ReasonRemote, "PeerNotFound": ReasonPeerNotFound}
			for name, want := range session.Closed {
				if reason, known := reasons[want.Reason]; known {
					got := listeners[name+"s2c"].peer.conn.closure
					if got.reason != reason || hex.EncodeToString(got.data) != want.Data {
						t.Errorf("%s closed with %s %x, want %v", name, got.reason, got.data, want)
					}
				}
			}
		})
	}
}

// answerKey is an answer without the parts that need not match, or empty if it is no direct answer.
func answerKey(p wire.Packet, connected bool) string {
	switch kind := p.Kind(); {
	case kind == wire.ConnectAccept:
		return hex.EncodeToString(p[:11])
	case kind == wire.Pong:
		return "pong " + strconv.Itoa(int(p.Seq()))
	case kind == wire.MtuOk, kind == wire.InvalidProtocol, kind == wire.ShutdownOk, kind == wire.Ack,
		!connected && (kind == wire.Disconnect || kind == wire.PeerNotFound):
		return hex.EncodeToString(p)
	}
	return ""
}

func TestServerGivesTheRecordedAnswers(t *testing.T) {
	// The rest are driven by room logic above the engine, or hide the change of address that they are about.
	names := []string{
		"connect", "connect-accept-lost", "wrong-key", "empty-key", "host-register", "ping-pong", "mtu-check", "reconnect",
		"v1-connect", "bad-protocol-id", "window-edges",
	}
	for _, session := range transcripts(t) {
		if !slices.Contains(names, session.Name) {
			continue
		}
		w := newWorld(t, ServerConfig{})
		var want, got []string
		note := func(keys []string, datagram wire.Packet) []string {
			for _, p := range unmerged(datagram) {
				if key := answerKey(p, len(w.accepted) > 0); key != "" {
					keys = append(keys, key)
				}
			}
			return keys
		}
		for _, d := range session.Datagrams {
			if d.Dir == "c2s" {
				w.ask(address(1), d.Hex)
				w.run(20 * time.Millisecond)
			} else if string(d.Hex) != "\x0f" || session.ClientNumbering != "" { // the original answers a stray ShutdownOk
				want = note(want, wire.Packet(d.Hex))
			}
		}
		for _, packet := range w.sent {
			got = note(got, packet.Data)
		}
		if len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%s: answered %.40q, want %.40q", session.Name, got, want)
		}
	}
}
