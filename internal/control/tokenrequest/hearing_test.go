package tokenrequest

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/pipe"
)

var badLists = map[string]string{
	`null`:                 "hears must be an object",
	`[]`:                   "hears must be an object",
	`{}`:                   "changes nothing",
	`{"a":null}`:           "hears.a must be a list",
	`{"a":[],"a":["b"]}`:   "hears.a is given twice",
	`{"":[]}`:              "is empty",
	`{"\ud800":[]}`:        "not valid UTF-8",
	"{\"\xff\":[]}":        "not valid UTF-8",
	`{"a":["b",true]}`:     "hears.a[1] must be a string or a number",
	`{"a":["b","\u0000"]}`: "control character",
	`{"a":[` + strings.Repeat(`"b",`, pipe.MaxHeard) + `"b"]}`: "the limit is 200",
}

func TestLists(t *testing.T) {
	got, err := ParseLists([]byte(`{"hears": {"b": [], "a\ufffd": ["c", 76561198000000001, "c"]}}`), "p")
	want := grant.Lists{{Pipe: "p", Listener: "a\ufffd", Speakers: []string{"76561198000000001", "c"}}, {Pipe: "p", Listener: "b"}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	refuses := func(hears, says string) {
		_, err := ParseLists([]byte(`{"hears":`+hears+`}`), strings.Repeat("p", pipe.MaxNameSize))
		if !errors.Is(err, api.ErrInvalidRequest) || !strings.Contains(err.Error(), says) {
			t.Errorf("%.80s: got %v, want %q", hears, err, says)
		}
	}
	for hears, says := range badLists {
		refuses(hears, says)
	}
	var many strings.Builder
	for i := range 4000 {
		fmt.Fprintf(&many, `"%d":[],`, i)
	}
	refuses(`{`+many.String()+`"a":[]}`, "limit of 524288 bytes")
}

func TestAChangeOfHearingNeedsAPipe(t *testing.T) {
	if _, err := ParseChange([]byte(`{"hearing":"listed"}`), "a", ""); err == nil || !strings.Contains(err.Error(), "?pipe=NAME") {
		t.Errorf("got %v", err)
	}
}

func FuzzParseLists(f *testing.F) {
	f.Add([]byte(`{"hears":{"a":["b",1],"b":[]}}`))
	for hears := range badLists {
		f.Add([]byte(`{"hears":` + hears + `}`))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		lists, err := ParseLists(body, "p")
		if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Status == 400 {
			return
		}
		for _, list := range lists {
			for _, name := range append(list.Speakers, list.Listener) {
				err = errors.Join(err, pipe.CheckName(name))
			}
		}
		if err != nil || len(lists) == 0 || len(lists.Merge(nil)) != len(lists) {
			t.Errorf("got %+v, %v", lists, err)
		}
	})
}
