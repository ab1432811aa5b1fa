package roomapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/culvert/culvert/relay/internal/room"
)

var longestName = strings.Repeat("é", 127) + "x"

// creations maps each accepted body to a part of the room that it makes.
var creations = map[string]string{
	`{}`:                                    `"isPublic":false,"displayName":"","maximumClients":4096`,
	"\ufeff {}\r\n":                         `"metadata":{}`,
	`{"metadata":null,"other":[1e999]}`:     `"metadata":{}`,
	`{"ISPUBLIC":true,"DisplayName":"Zoë"}`: `"isPublic":true,"displayName":"Zoë"`,
	`{"maximumClients": 65535 }`:            `"maximumClients":65535,`,
	`{"maximumClients":"08"}`:               `"maximumClients":8,`,
	`{"displayName":"` + longestName + `"}`: longestName,

	`{"maximumClients":0,"maximumclients":"8"}`:    `"maximumClients":8,`,
	`{"displayName":null,"displayName":"b"}`:       `"displayName":"b"`,
	`{"metadata":{"a":null},"metadata":{"b":"2"}}`: `"metadata":{"b":"2"}`,
	`{"metadata":{"Été":"1","":"2","éTÉ":"3"}}`:    `"metadata":{"":"2","Été":"3"}`,
}

var malformed = []string{
	``, ` `, `null`, `[]`, `"{}"`, `{`, `{/**/}`, `{"a":1,}`, `{} x`, `{}{}`, "{\"displayName\":\"\xff\"}",
	`{"displayName":1}`, `{"displayName":1,"displayName":"a"}`,
}

func TestCreating(t *testing.T) {
	for body, want := range creations {
		newRig(t, Config{}).call(asAdmin, "POST /rooms", body).expect(200, want)
	}
	g := newRig(t, Config{})
	for _, body := range malformed {
		g.call(asAdmin, "POST /rooms", body).expect(400)
	}
	for field, values := range map[string][]string{
		"maximumClients": {`null`, `-1`, `65536`, `8.0`, `1e1`, `" 8"`, `"+8"`, `""`, `"1_0"`, `true`, `[8]`},
		"isPublic":       {`null`, `"true"`, `1`},
		"metadata":       {`[]`, `"a"`, `{"a":1}`, `{"a":{}}`, `{"a":null,"b":1}`},
	} {
		for _, value := range values {
			g.call(asAdmin, "POST /rooms", `{"`+field+`":`+value+`}`).expect(400)
		}
	}
	for body, word := range map[string]string{
		`{"maximumClients":0}`:                     "maximumClients",
		`{"displayName":null}`:                     "displayName",
		`{"displayName":"` + longestName + `x"}`:   "255",
		`{"metadata":{"a":null}}`:                  "null",
		`{"metadata":{"a":"` + longestName + `"}}`: "64",
	} {
		g.call(asAdmin, "POST /rooms", body).expectString(400, word)
	}
	if rooms := len(g.rooms.List()); rooms != 2 {
		t.Errorf("refused requests left %d rooms, want 2", rooms)
	}
}

func TestPatching(t *testing.T) {
	for body, want := range map[string]string{
		`{"displayName":null,"metadataToRemove":null,"metadataToAdd":null}`: vacantJSON,
		`{"maximumClients":"x","isPublic":false,"metadata":{"a":"b"}}`:      vacantJSON,
		`{"metadataToAdd":{"MODE":"b"},"metadataToRemove":["mode"]}`:        `"metadata":{"MODE":"b"}`,

		`{"displayName":""}`:                    `"displayName":""`,
		`{"METADATATOADD":{"MODE":"b"}}`:        `"metadata":{"Mode":"b"}`,
		`{"metadataToRemove":["mODE","other"]}`: `"metadata":{}`,
	} {
		g := newRig(t, Config{})
		g.call(asAdmin, "PATCH /rooms/VACANT", body).expect(200, want)
		g.call(asAdmin, "GET /rooms/VACANT", "").expect(200, want)
	}
	g := newRig(t, Config{})
	for _, route := range []string{"PATCH /rooms/VACANT", "PATCH /rooms/none"} {
		for _, body := range append([]string{`{"metadataToRemove":"a"}`, `{"metadataToRemove":[1]}`}, malformed...) {
			g.call(asAdmin, route, body).expect(400)
		}
		for body, word := range map[string]string{
			`{"displayName":"New","metadataToRemove":["Mode",null]}`:             "metadataToRemove",
			`{"displayName":"New","metadataToAdd":{"a":null}}`:                   "metadataToAdd",
			`{"metadataToRemove":["Mode"],"displayName":"` + longestName + `x"}`: "255",
		} {
			g.call(asAdmin, route, body).expectString(400, word)
		}
	}
	g.call(asAdmin, "GET /rooms/VACANT", "").expect(200, vacantJSON)
}

func TestContentTypes(t *testing.T) {
	g := newRig(t, Config{})
	for _, label := range []string{"APPLICATION/Json", `application/json ; charset="utf-8"`, "application/merge-patch+json"} {
		g.call(asAdmin, "PATCH /rooms/VACANT", "{}", "Content-Type", label).expect(200, vacantJSON)
	}
	for _, label := range []string{"", "text/json", "application/jsonp", "text/plain; a=b+json", "+json"} {
		g.call(asAdmin, "PATCH /rooms/VACANT", "{}", "Content-Type", label).expect(415)
		g.call(asAdmin, "POST /rooms", "{", "Content-Type", label).expect(415)
	}
	g.call(asAdmin, "POST /rooms", "", "Content-Type", "").expect(400)
}

func TestLimits(t *testing.T) {
	const largest = 2_000_000 // over the server's own limit
	g, fits := newRig(t, Config{LargestPatch: largest}), "{"+strings.Repeat(" ", largest-2)+"}"
	g.call(asAdmin, "POST /rooms", fits+" ").expectString(413, "2000000 bytes")
	g.call(asAdmin, "PATCH /rooms/VACANT", fits+" ").expectString(413, "2000000 bytes")
	g.call(asAdmin, "POST /rooms", fits).expect(200, "code")
	g.call(asAdmin, "POST /rooms", "{}").expect(200, "code")
	g.call(asAdmin, "POST /rooms", "{}").expectString(503, "rooms")
}

// FuzzBodies checks that every refusal is a 400, and that the layout of a body never changes its meaning.
func FuzzBodies(f *testing.F) {
	for body := range creations {
		f.Add([]byte(body))
	}
	for _, body := range append([]string{`{"metadataToRemove":["a"],"metadataToAdd":{"a":"b"}}`}, malformed...) {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		checkParser(t, body, parseCreation)
		checkParser(t, body, parsePatch)
	})
}

func checkParser[T any](t *testing.T, body []byte, parse func([]byte) (T, error)) {
	parsed, err := parse(body)
	if _, brokeRule := errors.AsType[room.ValueError](err); brokeRule || errors.Is(err, errMalformed) {
		return
	}
	var compact bytes.Buffer
	if err := errors.Join(err, json.Compact(&compact, bytes.TrimPrefix(body, []byte("\ufeff")))); err != nil {
		t.Fatalf("%q: %v", body, err)
	}
	if again, err := parse(compact.Bytes()); err != nil || !reflect.DeepEqual(parsed, again) {
		t.Fatalf("%q gives %+v, but compacted gives %+v, %v", body, parsed, again, err)
	}
}
