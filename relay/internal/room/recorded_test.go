package room

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/culvert/culvert/relay/blitz"
)

// recording is a session between the C# library and Blitz Relay.
type recording struct {
	Name      string
	Datagrams []struct {
		Peer, Dir string
		Lost      bool
		Packet    struct{ Kind, Data string }
		Delivers  []struct{ Mode, Hex string }
	}
}

var recordedModes = map[string]blitz.Channel{
	"ReliableOrdered": blitz.Reliable, "Unreliable": blitz.Unreliable, "Sequenced": blitz.UnreliableSequenced,
}

type sending struct {
	mode    blitz.Channel
	message []byte
	final   bool
}

// tape is a link that keeps whole messages, until the recording calls for them.
type tape struct {
	*peer
	sent []sending
}

func (l *tape) Send(mode blitz.Channel, head, body []byte) error {
	l.sent = append(l.sent, sending{mode: mode, message: slices.Concat(head, body)})
	return nil
}

func (l *tape) Close(final []byte) { l.sent = append(l.sent, sending{message: final, final: true}) }

// secrets gives the code and the token in a message, if it has them.
func secrets(message []byte) [][]byte {
	var created blitz.RoomCreated
	var promoted blitz.HostPromoted
	switch {
	case created.Parse(message) == nil:
		return [][]byte{created.RoomCode, created.HostToken}
	case promoted.Parse(message) == nil:
		return [][]byte{promoted.RoomCode, promoted.ClaimToken}
	}
	return nil
}

// replay plays a recording's peers against a registry.
type replay struct {
	*rig
	tapes    map[string]*tape
	ours     map[string][]byte // by recorded code or token
	code     string
	operator func() error // the HTTP call, which the recording shows only by its effect
}

func (r *replay) tape(name string) *tape {
	if r.tapes[name] == nil {
		l := &tape{peer: &peer{}}
		l.conn, r.tapes[name] = r.Accept(r.now, l), l
	}
	return r.tapes[name]
}

func (r *replay) decode(text string) []byte {
	message, err := hex.DecodeString(text)
	r.must(err)
	return message
}

func (r *replay) translate(message []byte) []byte {
	for recorded, ours := range r.ours {
		message = bytes.ReplaceAll(message, []byte(recorded), ours)
		message = bytes.ReplaceAll(message, bytes.ToLower([]byte(recorded)), bytes.ToLower(ours))
	}
	return message
}

func (r *replay) expect(name string, want sending) {
	l := r.tape(name)
	if len(l.sent) == 0 && r.operator != nil {
		r.must(r.operator())
		r.operator = nil
	}
	if len(l.sent) == 0 {
		r.Fatalf("%s was not sent %+v", name, want)
	}
	got := l.sent[0]
	l.sent = l.sent[1:]
	if ours, recorded := secrets(got.message), secrets(want.message); len(ours) > 0 && len(recorded) > 0 {
		r.code = string(ours[0])
		for i := range recorded {
			if r.ours[string(recorded[i])] == nil {
				r.ours[string(recorded[i])] = ours[i]
			}
		}
	}
	if want.message = r.translate(want.message); fmt.Sprint(got) != fmt.Sprint(want) {
		r.Fatalf("%s was sent %+v, want %+v", name, got, want)
	}
}

func (r *replay) play(session recording) {
	for _, d := range session.Datagrams {
		switch {
		case d.Lost:
			continue
		case d.Packet.Kind != "Disconnect":
		case d.Dir == "c2s":
			r.tape(d.Peer).conn.Closed(r.now, "remote")
		default:
			r.expect(d.Peer, sending{message: r.decode(d.Packet.Data), final: true})
		}
		for _, m := range d.Delivers {
			if mode, message := recordedModes[m.Mode], r.decode(m.Hex); d.Dir == "c2s" {
				r.tape(d.Peer).conn.Handle(r.now, mode, r.translate(message))
			} else {
				r.expect(d.Peer, sending{mode: mode, message: message})
			}
		}
	}
	for name, l := range r.tapes {
		if len(l.sent) > 0 {
			r.Errorf("%s was also sent %+v", name, l.sent)
		}
	}
}

func TestRecordedSessions(t *testing.T) {
	var file struct{ Sessions []recording }
	text, err := os.ReadFile("../../../internal/net/litenet/testdata/litenetlib-sessions.json")
	if err == nil {
		err = json.Unmarshal(text, &file)
	}
	if err != nil {
		t.Fatal(err)
	}
	names := []string{"join", "kick", "client-disconnect", "host-leaves", "room-deleted", "three-modes", "promotion"}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			session := file.Sessions[slices.IndexFunc(file.Sessions, func(s recording) bool { return s.Name == name })]
			r := &replay{rig: newRig(t), tapes: map[string]*tape{}, ours: map[string][]byte{}}
			switch name {
			case "room-deleted":
				r.operator = func() error { return r.Delete(r.now, r.code) }
			case "promotion":
				info, err := r.Create(4, false, Patch{})
				r.must(err)
				r.ours["PS9ZMBC2"] = []byte(info.Code)
				r.operator = func() error { return r.RemoveHost(r.now, r.code) }
			}
			r.play(session)
		})
	}
}
