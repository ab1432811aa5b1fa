package frame

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/pipe"
)

// examples are the manual's, in its order.
var examples = []Appender{
	Hello{MinVersion: 1, MaxVersion: 1},
	Welcome{Version: 1},
	Join{Channel: 1, Window: 65536, Nonce: Nonce{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, Token: "a.b.c"},
	MemberJoined{Channel: 1, Member: 1, Permissions: pipe.Permissions{Send: true, Receive: true}, Player: "Zoë"},
	Joined{Channel: 1, Member: 2, Permissions: pipe.Permissions{Receive: true}, Window: 262144, Renewal: "xyz"},
	&Data{Channel: 1, Route: Route{}, Payload: []byte("hi")},
	&Data{Channel: 1, More: true, Route: Route{}.Add(1), Payload: []byte("hi")},
	&Data{Channel: 1, Delivery: pipe.Unreliable, Seq: 7, Route: Route{}.Add(1).Add(300), Payload: []byte("hi")},
	&Data{
		Channel: 1, Delivery: pipe.Unreliable, Counted: true, Seq: 4, Broadcasts: 7,
		Route: Route{}.Add(1).Add(3).Add(300).Add(1), Payload: []byte("hi"),
	},
	&Data{Channel: 1, Delivery: pipe.Sequenced, Seq: 128, Route: Route{}.Add(2), Payload: []byte{}},
	Credit{Channel: 1, Bytes: 65536},
	Block{Channel: 1, Blocked: true, Player: "bob"},
	Refused{Channel: 1, Cause: &pipe.Error{Reason: pipe.ErrTooLarge, Message: "no", Remote: true}},
	Permitted{Channel: 1, Member: 2, Permissions: pipe.Permissions{Receive: true}},
	&Data{Channel: 1, Delivery: pipe.Sequenced, More: true, Large: true, Seq: 9, Route: Route{}, Payload: []byte("hi")},
	StreamOpen{Channel: 1, Stream: 1, Member: 2, Label: "map"},
	Stream{Type: TypeStreamAccept, Stream: 1},
	Stream{Type: TypeStreamCredit, Stream: 1, Credit: 65536},
	Stream{Type: TypeStreamData, Stream: 1, Payload: []byte("hi")},
	Stream{Type: TypeStreamEnd, Stream: 1},
	Stream{Type: TypeStreamClose, Stream: 1, Cause: &pipe.Error{Reason: pipe.ErrRefused, Message: "no", Remote: true}},
	Ping{ID: 5},
	Pong{ID: 5, ReadAt: time.Second},
	MemberLeft{Channel: 1, Member: 1, Reason: pipe.ErrLeft},
	Leave{Channel: 1},
	Ended{Channel: 1, Cause: &pipe.Error{Reason: pipe.ErrMoved, Temporary: true, Remote: true}},
	Close{Cause: &pipe.Error{Reason: pipe.ErrShutdown, Temporary: true, RetryAfter: 500 * time.Millisecond, Remote: true}},
	Pair{Channel: 1, Member: 2, Active: true, Leads: true, Peer: 300, PeerChannel: 4},
	Signal{Channel: 1, Member: 2, Payload: Note{Kind: NoteReady}.Bytes()},
	PathReport{RelayRTT: 20 * time.Millisecond, InUse: true},
	PathKeys{Path: PathID{0xa0, 0xa1, 0xa2, 0xa3, 0xa4, 0xa5, 0xa6, 0xa7}},
	Challenge{1, 2, 3, 4, 5, 6, 7, 8},
	Wake{},
	MemberAway{Channel: 1, ID: 1, Reason: pipe.ErrTimeout},
	Ack{Channel: 1, Received: 300, Delivered: 7},
	Moving{Channel: 1},
	&Data{Channel: 1, Counted: true, Notice: true, Broadcasts: 8, Route: Route{2, 5}, Payload: []byte{}},
	Hearing{Channel: 1, Lists: []List{{"al", []string{"bo", "cy"}}, {Listener: "bo"}}},
	&Data{Channel: 1, Delivery: pipe.Unreliable, Seq: 7, Level: 100, Route: Route{}, Payload: []byte("hi")},
	MemberJoined{
		Channel: 1, Member: 3, Permissions: pipe.Permissions{Send: true, Receive: true}, Player: "bo", ID: 2, Grant: 9, NoReplay: true, Metadata: "red",
	},
	SharedData{Streams: []uint64{1, 3, 301}, Payload: []byte("hi")},
}

type parser func([]byte) (Appender, error)

func parserOf[F Appender](parse func([]byte) (F, error)) parser {
	return func(body []byte) (Appender, error) { return parse(body) }
}

var parsers = map[Type]parser{
	TypeHello: parserOf(ParseHello), TypeWelcome: parserOf(ParseWelcome), TypeClose: parserOf(ParseClose),
	TypePing: parserOf(ParsePing), TypePong: parserOf(ParsePong), TypeJoin: parserOf(ParseJoin),
	TypeJoined: parserOf(ParseJoined), TypeLeave: parserOf(ParseLeave), TypeEnded: parserOf(ParseEnded),
	TypeMemberJoined: parserOf(ParseMemberJoined), TypeMemberLeft: parserOf(ParseMemberLeft),
	TypeCredit: parserOf(ParseCredit), TypeBlock: parserOf(ParseBlock), TypeRefused: parserOf(ParseRefused),
	TypePermitted: parserOf(ParsePermitted), TypePair: parserOf(ParsePair), TypeSignal: parserOf(ParseSignal),
	TypePathReport: parserOf(ParsePathReport), TypePathKeys: parserOf(ParsePathKeys), TypeChallenge: parserOf(ParseChallenge),
	TypeMemberAway: parserOf(ParseMemberAway), TypeAck: parserOf(ParseAck), TypeMoving: parserOf(ParseMoving),
	TypeHearing: parserOf(ParseHearing), TypeSharedData: parserOf(ParseSharedData),
	TypeWake: func([]byte) (Appender, error) { return Wake{}, nil },
	TypeData: func(body []byte) (Appender, error) {
		data, err := ParseData(body)
		return &data, err
	},
}

func init() {
	parsers[TypeStreamOpen] = parserOf(ParseStreamOpen)
	for t := TypeStreamAccept; t.OfStream(); t++ {
		parsers[t] = func(body []byte) (Appender, error) { return ParseStream(Frame{t, body}) }
	}
}

func unhex(t *testing.T, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func parse(b []byte) (Appender, error) {
	f, _, err := Next(b)
	if err != nil {
		return nil, err
	}
	return parsers[f.Type](f.Body)
}

func TestTheManualsExamples(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/pipe-protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(manual), "## Examples")
	rows := regexp.MustCompile("(?m)^\\| (.+) \\| `([0-9a-f ]+)` \\|\r?$").FindAllStringSubmatch(section, -1)
	if len(rows) != len(examples) {
		t.Fatalf("the manual has %d examples, want %d", len(rows), len(examples))
	}
	shown := map[Type]bool{}
	for i, row := range rows {
		want := unhex(t, row[2])
		shown[Type(want[0])] = true
		if got := examples[i].Append(nil); !bytes.Equal(got, want) {
			t.Errorf("%s: wrote %x, want %x", row[1], got, want)
		}
		if got, err := parse(want); err != nil || !reflect.DeepEqual(got, examples[i]) {
			t.Errorf("%s: read %+v, %v", row[1], got, err)
		}
	}
	for n := range 256 {
		if Type(n).Known() != shown[Type(n)] {
			t.Errorf("type %#02x: known is %v, but shown is %v", n, Type(n).Known(), shown[Type(n)])
		}
	}
}

func TestTruncationsAndAdditions(t *testing.T) {
	for _, example := range examples {
		whole := example.Append(nil)
		for size := range whole {
			if _, rest, err := Next(whole[:size]); !errors.Is(err, io.ErrUnexpectedEOF) || len(rest) != size {
				t.Errorf("%T cut to %d bytes: %v", example, size, err)
			}
		}
		f, _, _ := Next(whole)
		if data, ok := example.(*Data); ok {
			f.Body = f.Body[:len(f.Body)-len(data.Payload)]
		} else if shared, ok := example.(SharedData); ok {
			f.Body = f.Body[:len(f.Body)-len(shared.Payload)]
		} else if f.Type == TypeStreamData {
			f.Body = f.Body[:1]
		} else if got, err := parsers[f.Type](append(f.Body, 0, 0, 0, 0, 1, 2, 3)); err != nil || !reflect.DeepEqual(got, example) {
			t.Errorf("%T with a later field: %+v, %v", example, got, err)
		}
		for size := range f.Body {
			shorter, err := parsers[f.Type](f.Body[:size])
			// A capability's fields may be left off as a whole.
			if whole := err == nil && f.Type == TypeMemberJoined && len(shorter.Append(nil)) == 2+size; !whole && !errors.Is(err, pipe.ErrProtocol) {
				t.Errorf("%T with %d bytes of body: %v", example, size, err)
			}
		}
	}
}

func TestMalformedFrames(t *testing.T) {
	for why, text := range map[string]string{
		"a length over the limit":     "20 818002",
		"a length that never ends":    "20 808080",
		"an integer of 2^53":          "12 08 8080808080808010",
		"data shared by no stream":    "36 01 00",
		"a stream listed twice":       "36 03 02 01 01",
		"a list of 65 streams":        "36 01 41",
		"an unknown delivery":         "20 04 01 03 00 00",
		"an unknown Data flag":        "20 04 01 10 00 00",
		"a large reliable message":    "20 04 01 08 00 00",
		"an unreliable part":          "20 04 01 05 00 00",
		"a route that ends mid-way":   "20 05 01 00 00 01 80",
		"a reason that is no name":    "15 06 01 01 03 611b62",
		"a player with a line break":  "14 06 01 01 03 02 610a",
		"a player that is not UTF-8":  "17 04 01 01 01 ff",
		"a part over the size of one": "20 858001 01 00 00 00" + strings.Repeat("00", MaxPartSize+1),
	} {
		if _, err := parse(unhex(t, text)); !errors.Is(err, pipe.ErrProtocol) {
			t.Errorf("%s: got %v", why, err)
		}
	}
}

func TestMessagesAreMadeSafeToShow(t *testing.T) {
	got, err := parse(Close{Cause: pipe.ErrKicked.Errorf("a\x1b[2J\nb%s", strings.Repeat("é", 40_000))}.Append(nil))
	if err != nil {
		t.Fatal(err)
	}
	if want := "a [2J b" + strings.Repeat("é", 508); got.(Close).Cause.Message != want {
		t.Errorf("got %q", got.(Close).Cause.Message)
	}
}

func TestRouteCut(t *testing.T) {
	route := Route{}.Add(1).Add(300).Add(2)
	for size, want := range []int{1, 1, 1, 3, 4, 4} {
		if head, rest := route.Cut(size, false); len(head) != want || len(rest) != len(route)-want {
			t.Errorf("Cut(%d) = %x, %x", size, head, rest)
		}
	}
}

// FuzzFrames checks that any input is refused or else survives being written and read again.
func FuzzFrames(f *testing.F) {
	for _, example := range examples {
		f.Add(example.Append(nil))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		for next, rest, err := Next(input); err == nil; next, rest, err = Next(rest) {
			allowed := next.AllowedInDatagram()
			if !next.Type.Known() {
				continue
			}
			first, err := parsers[next.Type](next.Body)
			if err != nil {
				continue
			}
			written := first.Append(nil)
			if second, err := parse(written); err != nil || !reflect.DeepEqual(first, second) {
				t.Fatalf("%+v was read again as %+v, %v", first, second, err)
			}
			data, isData := first.(*Data)
			if allowed != (isData && data.Delivery != pipe.Reliable && !data.Large) ||
				isData && data.Size() != len(written) {
				t.Fatalf("%+v: allowed in a datagram is %v, and it is %d bytes", first, allowed, len(written))
			}
		}
	})
}

func TestTheFieldsThatResumptionAdds(t *testing.T) {
	for _, want := range []Appender{
		Join{Channel: 1, Resuming: true, BySecret: true, Token: "secret", Membership: MaxUint, Received: 2, Broadcasts: 4},
		Joined{Channel: 1, Member: 9, Membership: 7, ID: 2, Received: 3, Offset: 4, Hold: 30 * time.Second},
		MemberJoined{Channel: 1, Member: 9, Player: "bob", ID: 2, Grant: 3, Away: true, Theirs: 4, Yours: 6},
		MemberJoined{Channel: 1, Member: 9, Player: "bob", ID: 2, Sync: true},
		Leave{Channel: 1, Away: true},
	} {
		if got, err := parse(want.Append(nil)); err != nil || got != want {
			t.Errorf("read %+v, %v; want %+v", got, err, want)
		}
	}
}
