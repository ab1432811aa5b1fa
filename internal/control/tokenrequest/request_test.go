package tokenrequest

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/pipe"
)

const alice = `{"player":"alice","pipe":"voice"}`

func withMembers(members string) string { return `{"match":"m","members":[` + members + `]}` }
func withField(field string) string     { return `{"match":"m","members":[` + alice + `],` + field + `}` }
func withPlayer(player string) string   { return withMembers(`{"pipe":"p","player":` + player + `}`) }

func withRole(fields string) string { return withMembers(`{"player":"a","pipe":"p",` + fields + `}`) }

var badRequests = []struct {
	body string
	code api.Reason
	says string
}{
	{``, api.ErrInvalidRequest, "not valid JSON"},
	{withMembers(alice) + `{}`, api.ErrInvalidRequest, "not valid JSON"},
	{`[]`, api.ErrInvalidRequest, "must be a JSON object"},
	{`{}`, api.ErrInvalidRequest, "match is missing"},
	{`{"match":"m"}`, api.ErrInvalidRequest, "members must be a list"},
	{withMembers(``), api.ErrInvalidRequest, "members must be a list"},
	{withMembers(`null`), api.ErrInvalidRequest, "members[0] must be a JSON object"},
	{withMembers(strings.Repeat(alice+",", 1000) + alice), api.ErrInvalidRequest, "limit is 1000"},
	{withMembers(alice + `,{"player":"bob"}`), api.ErrInvalidRequest, "members[1].pipe is missing"},
	{withMembers(`{"player":"a","pipe":"p","send":"no"}`), api.ErrInvalidRequest, "send must be true or false"},
	{withMembers(`{"send":false,"send":true}`), api.ErrInvalidRequest, "send is given twice"},
	{withMembers(`{"player":"a","pipe":"p","bytesPerSecond":-1}`), api.ErrInvalidRequest, "bytesPerSecond"},
	{withMembers(`{"receve":false}`), api.ErrUnknownField, `"receve": did you mean "receive"`},
	{withMembers(`{"Send":false}`), api.ErrUnknownField, `did you mean "send"`},
	{withField(`"ttl":5`), api.ErrUnknownField, `did you mean "ttlSeconds"`},
	{withField(`"colour":5`), api.ErrUnknownField, "remove it"},
	{withField(`"ttlSeconds":0`), api.ErrInvalidRequest, "ttlSeconds must be a whole number from 1 to 3600"},
	{withField(`"ttlSeconds":3601`), api.ErrInvalidRequest, "ttlSeconds"},
	{withField(`"ttlSeconds":1.5`), api.ErrInvalidRequest, "ttlSeconds"},
	{withField(`"ttlSeconds":1e999`), api.ErrInvalidRequest, "ttlSeconds"},
	{withRole(`"hearing":"team"`), api.ErrInvalidRequest, `hearing must be "all", "listed" or "everything"`},
	{withRole(`"hidden":true,"send":true`), api.ErrInvalidRequest, "send would give a hidden member away"},
	{withRole(`"hidden":true,"direct":true`), api.ErrInvalidRequest, "direct would give a hidden member away"},
	{withRole(`"loudest":33`), api.ErrInvalidRequest, "from 0 to 32"},
	{withRole(`"metadata":{}`), api.ErrInvalidRequest, "metadata must be a string"},
	{withRole(`"metadata":"\ud800"`), api.ErrInvalidRequest, "metadata is not valid UTF-8"},
	{withRole(`"metadata":"` + strings.Repeat("é", 513) + `"`), api.ErrInvalidRequest, "limit is 1024"},
	{withPlayer(`""`), api.ErrInvalidRequest, "player is empty"},
	{withPlayer(`".."`), api.ErrInvalidRequest, "no URL can carry"},
	{withPlayer(`"a\n"`), api.ErrInvalidRequest, "control character"},
	{withPlayer(`true`), api.ErrInvalidRequest, "string or a number"},
	{withPlayer(`"` + strings.Repeat("é", 65) + `"`), api.ErrInvalidRequest, "limit is 128"},
	{withPlayer("\"a\xff\""), api.ErrInvalidRequest, "player is not valid UTF-8"},
	{withPlayer(`"\ud800"`), api.ErrInvalidRequest, "player is not valid UTF-8"},
	{withPlayer(`"\\ufffd\ud800"`), api.ErrInvalidRequest, "player is not valid UTF-8"},
}

func TestBadRequestsNameTheFieldAndTheCure(t *testing.T) {
	for _, test := range badRequests {
		_, err := Parse([]byte(test.body))
		if !errors.Is(err, test.code) || !strings.Contains(err.Error(), test.says) {
			t.Errorf("%.80s: got %v, want %s saying %q", test.body, err, test.code, test.says)
		}
	}
}

func TestRequestIsReadExactly(t *testing.T) {
	got, err := Parse([]byte(`{"match": 42, "region": "EU", "ttlSeconds": 60.0, "members": [
		{"player": 76561198000000001, "pipe": "alice/camera", "send": null},
		{"player": "Zoë\ufffd\ud83d\ude00", "pipe": "a|x:y", "send": false, "direct": true, "bytesPerSecond": 9}]}`))
	want := []Member{
		{Grant: grant.Grant{
			Player: "76561198000000001", Pipe: "alice/camera", Permissions: pipe.Permissions{Send: true, Receive: true},
		}},
		{Grant: grant.Grant{
			Player: "Zoë\ufffd😀", Pipe: "a|x:y", Permissions: pipe.Permissions{Receive: true, Direct: true}, BytesPerSecond: 9,
		}},
	}
	if err != nil || got.Match != "42" || got.Region != "eu" || got.TTL != time.Minute || !slices.Equal(got.Members, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(withMembers(alice)))
	f.Add([]byte(withField(`"players":[{"regions":[{"id":"eu","rttMs":21,"loss":0}]}]`)))
	for _, test := range badRequests {
		f.Add([]byte(test.body[:min(len(test.body), 200)]))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		request, err := Parse(body)
		if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Status == 400 {
			return
		}
		err = errors.Join(err, pipe.CheckName(request.Match))
		for _, member := range request.Members {
			err = errors.Join(err, pipe.CheckName(member.Player), pipe.CheckName(member.Pipe))
		}
		if err != nil || len(request.Members) == 0 || request.TTL <= 0 || request.TTL > api.MaxTTL {
			t.Errorf("got %+v, %v", request, err)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	body := []byte(withMembers(alice))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Parse(body); err != nil {
			b.Fatal(err)
		}
	}
}

func TestABodyMayStartWithAByteOrderMark(t *testing.T) {
	if request, err := Parse([]byte("\ufeff" + `{"match":"m","members":[{"player":"a","pipe":"v"}]}` + "\r\n")); err != nil || request.Match != "m" {
		t.Errorf("got %+v, %v", request, err)
	}
}

func TestRoles(t *testing.T) {
	const member = `{"player":"a","pipe":"p","hearing":"everything","hidden":true,"metadata":"<b>\n","loudest":4,"director":true}`
	got, err := Parse([]byte(withMembers(member + `,{"player":"b","pipe":"p","hearing":"all"}`)))
	want := pipe.Role{Hearing: pipe.HearEverything, Hidden: true, Metadata: "<b>\n", Loudest: 4, Director: true}
	if err != nil || got.Members[0].Role != want || got.Members[0].Permissions.Send || got.Members[1].HasRole() {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := ParseRoom([]byte(`{"members":[` + member + `]}`)); !errors.Is(err, api.ErrInvalidRequest) {
		t.Errorf("a role in a room gave %v", err)
	}
}
