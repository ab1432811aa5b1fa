package blitz

import (
	"bytes"
	"encoding"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"testing"
)

type message interface {
	encoding.BinaryAppender
	Parse([]byte) error
}

type fields struct {
	MaximumClients                           uint16
	ClientID                                 int32
	GameChannel                              Channel
	Code                                     ErrorCode
	RoomCode, HostToken, ClaimToken, Payload string
}

func unhex(text string) []byte {
	b, err := hex.DecodeString(text)
	if err != nil {
		panic(err)
	}
	return b
}

func messagesOf(f fields) map[string]message {
	code, claim := []byte(f.RoomCode), []byte(f.ClaimToken)
	return map[string]message{
		"HostRegister": &HostRegister{f.MaximumClients}, "ClientJoin": &ClientJoin{code},
		"Connected": &Connected{f.ClientID}, "Disconnected": &Disconnected{f.ClientID}, "Kick": &Kick{f.ClientID},
		"HostData":    &HostData{f.ClientID, f.GameChannel, unhex(f.Payload)},
		"ClientData":  &ClientData{f.GameChannel, unhex(f.Payload)},
		"RoomCreated": &RoomCreated{code, []byte(f.HostToken)}, "JoinSuccess": &JoinSuccess{}, "Error": &Error{f.Code},
		"HostClaim": &HostClaim{code, claim}, "HostPromoted": &HostPromoted{code, f.MaximumClients, claim},
		"HostUnavailable": &HostUnavailable{}, "HostAvailable": &HostAvailable{},
		"HostPromotionAck": &HostPromotionAck{code, claim},
	}
}

type vector struct {
	Message, Hex, Why string
	Fields            fields
}

func readVectors(t testing.TB) (vectors struct{ Valid, Trailing, Refused []vector }) {
	text, err := os.ReadFile("testdata/frames.json")
	if err == nil {
		err = json.Unmarshal(text, &vectors)
	}
	if err != nil || len(vectors.Valid) == 0 || len(vectors.Trailing) == 0 || len(vectors.Refused) == 0 {
		t.Fatalf("the vectors are missing: %v", err)
	}
	return vectors
}

func TestTheOfficialCodecsVectors(t *testing.T) {
	vectors := readVectors(t)
	for i, v := range append(vectors.Valid, vectors.Trailing...) {
		want, got, frame := messagesOf(v.Fields)[v.Message], messagesOf(fields{})[v.Message], unhex(v.Hex)
		if err := got.Parse(frame); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s %s was read as %+v, %v", v.Message, v.Hex, got, err)
		}
		if written, err := want.AppendBinary(nil); i < len(vectors.Valid) && (err != nil || !bytes.Equal(written, frame)) {
			t.Errorf("%s %s was written as %x, %v", v.Message, v.Hex, written, err)
		}
		buffer := make([]byte, 0, len(frame))
		if allocations := testing.AllocsPerRun(10, func() {
			_ = got.Parse(frame)
			_, _ = got.AppendBinary(buffer)
		}); allocations > 0 {
			t.Errorf("%s allocates", v.Message)
		}
	}
	for _, v := range vectors.Refused {
		if err := messagesOf(fields{})[v.Message].Parse(unhex(v.Hex)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s %s (%s): got %v", v.Message, v.Hex, v.Why, err)
		}
	}
}

func TestLongStringsAreRefusedNotCut(t *testing.T) {
	over8, over16 := make([]byte, 1<<8), make([]byte, 1<<16)
	for _, m := range []message{
		&ClientJoin{over16}, &RoomCreated{over8, nil}, &RoomCreated{nil, over16}, &HostClaim{over16, nil},
		&HostClaim{nil, over16}, &HostPromoted{over8, 1, nil}, &HostPromoted{nil, 1, over16}, &HostPromotionAck{over16, nil},
	} {
		if b, err := m.AppendBinary([]byte("kept")); !errors.Is(err, ErrTooLong) || string(b) != "kept" {
			t.Errorf("%T: wrote %d bytes, %v", m, len(b), err)
		}
	}
}

// FuzzParse checks that whatever parses is written again as the start of the same bytes.
func FuzzParse(f *testing.F) {
	for _, v := range readVectors(f).Valid {
		f.Add(unhex(v.Hex))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		for name, m := range messagesOf(fields{}) {
			if m.Parse(input) != nil {
				continue
			}
			if written, err := m.AppendBinary(nil); err != nil || !bytes.HasPrefix(input, written) {
				t.Fatalf("%s %x was written as %x, %v", name, input, written, err)
			}
		}
	})
}
