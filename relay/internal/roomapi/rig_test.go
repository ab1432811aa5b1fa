package roomapi

import (
	"cmp"
	"encoding"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/relay/blitz"
	"github.com/culvert/culvert/relay/internal/room"
)

const asAdmin = "Bearer admin-token"

// rig is an API over an ephemeral room with a host and one client, and a vacant persistent room.
type rig struct {
	t            *testing.T
	rooms        *room.Registry
	handler      http.Handler
	host, client *link
	asHost       string
	codes        *strings.Replacer // spells out HOSTED and VACANT
}

func newRig(t *testing.T, config Config) *rig {
	t.Helper()
	limits := room.Limits{
		MaxRooms: 4, RoleTimeout: time.Hour, MaxFailedJoins: 9, MaxMetadataSize: 64,
		ClientRate: 1000, DropBacklog: 9, CloseBacklog: 9,
	}
	g := &rig{t: t, rooms: room.NewRegistry(limits, nil, nil, slog.New(slog.DiscardHandler))}
	config.Rooms, config.AdminToken = g.rooms, cmp.Or(config.AdminToken, "admin-token")
	g.handler = New(config)
	g.host = g.connect(blitz.HostRegister{MaximumClients: 4})
	var created blitz.RoomCreated
	g.must(created.Parse(g.host.sent[0]))
	g.client = g.connect(blitz.ClientJoin{RoomCode: created.RoomCode})
	vacant, err := g.rooms.Create(2, true, room.Patch{DisplayName: new("Old"), Add: []room.Entry{{Key: "Mode", Value: "a"}}})
	g.must(err)
	g.asHost = "Bearer " + string(created.HostToken)
	hosted := string(created.RoomCode)
	g.codes = strings.NewReplacer("HOSTED", hosted, "hosted", strings.ToLower(hosted), "VACANT", vacant.Code)
	return g
}

func (g *rig) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g *rig) connect(first encoding.BinaryAppender) *link {
	g.t.Helper()
	message, err := first.AppendBinary(nil)
	g.must(err)
	l := &link{}
	g.rooms.Accept(time.Now(), l).Handle(time.Now(), blitz.Reliable, message)
	return l
}

type answer struct {
	*httptest.ResponseRecorder
	g       *rig
	request string
}

// call takes a route as "METHOD /path", and further headers as names and values.
func (g *rig) call(authorization, route, body string, headers ...string) answer {
	method, path, _ := strings.Cut(route, " ")
	r := httptest.NewRequest(method, g.codes.Replace(path), strings.NewReader(body))
	r.Header.Set("Authorization", authorization)
	r.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	w := httptest.NewRecorder()
	g.handler.ServeHTTP(w, r)
	return answer{w, g, strings.Join(append([]string{authorization, route, body}, headers...), " ")}
}

// expect checks that the body has all the parts or, given none, that it is empty.
func (a answer) expect(status int, parts ...string) answer {
	a.g.t.Helper()
	body := a.Body.String()
	lacks := func(part string) bool { return !strings.Contains(body, a.g.codes.Replace(part)) }
	if a.Code != status || slices.ContainsFunc(parts, lacks) || len(parts) == 0 && body != "" {
		a.g.t.Errorf("%.200q: got %d %s, want %d %q", a.request, a.Code, body, status, parts)
	}
	return a
}

// expectString checks for a bare JSON string.
func (a answer) expectString(status int, word string) {
	a.g.t.Helper()
	a.expect(status, word).expectHeader("Content-Type", "application/json; charset=utf-8")
	if !strings.HasPrefix(a.Body.String(), `"`) {
		a.g.t.Errorf("%.200q: got %s, want a JSON string", a.request, a.Body)
	}
}

func (a answer) expectHeader(name, want string) answer {
	a.g.t.Helper()
	if got := a.Header().Get(name); got != want {
		a.g.t.Errorf("%.200q: %s is %q, want %q", a.request, name, got, want)
	}
	return a
}

// link records what a room sends to one connection.
type link struct {
	sent   [][]byte
	closed bool
}

func (l *link) Send(_ blitz.Channel, head, body []byte) error {
	l.sent = append(l.sent, slices.Concat(head, body))
	return nil
}
func (l *link) Close([]byte)       { l.closed = true }
func (*link) Backlog() int         { return 0 }
func (*link) NotifyBelow(int)      {}
func (*link) Admit(bool)           {}
func (*link) Pause()               {}
func (*link) Resume()              {}
func (*link) Addr() netip.AddrPort { return netip.MustParseAddrPort("[::ffff:192.0.2.7]:4000") }
