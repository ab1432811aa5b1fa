package roomapi

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/relay/blitz"
	"github.com/culvert/culvert/relay/internal/room"
)

const (
	hostedJSON = `{"code":"HOSTED","kind":0,"isPublic":false,"displayName":"","maximumClients":4,` +
		`"connectedClientCount":1,"hasHost":true,"hasPendingHostClaim":false,"metadata":{}}`
	vacantJSON = `{"code":"VACANT","kind":1,"isPublic":true,"displayName":"Old","maximumClients":2,` +
		`"connectedClientCount":0,"hasHost":false,"hasPendingHostClaim":false,"metadata":{"Mode":"a"}}`
)

func TestRoutesAndWhoMayCallThem(t *testing.T) {
	for _, test := range []struct {
		route  string
		access access
		status int
		parts  []string
	}{
		{"GET /health", anyone, 200, nil},
		{"GET /version", admin, 200, []string{`{"version":"1.4.0"}`}},
		{"POST /rooms", admin, 200, []string{`"kind":1`}},
		{"GET /rooms", admin, 200, []string{"[", hostedJSON, vacantJSON}},
		{"GET /rooms/HOSTED", admin, 200, []string{hostedJSON}},
		{"GET /ROOMS/hosted/?x=1", admin, 200, []string{hostedJSON}},
		{"PATCH /rooms/hosted", adminOrHost, 200, []string{hostedJSON}},
		{"PATCH /rooms/VACANT", admin, 200, []string{vacantJSON}},
		{"DELETE /rooms/HOSTED", adminOrHost, 204, nil},
		{"DELETE /rooms/VACANT", admin, 204, nil},
		{"GET /rooms/HOSTED/clients", admin, 200, []string{`[{"virtualClientId":1}]`}},
		{"GET /rooms/VACANT/Clients", admin, 200, []string{`[]`}},
		{"DELETE /rooms/HOSTED/clients/1", adminOrHost, 204, nil},
		{"DELETE /rooms/HOSTED/clients/2", adminOrHost, 404, nil},
		{"DELETE /rooms/HOSTED/clients/-1", adminOrHost, 404, nil},
		{"DELETE /rooms/HOSTED/host", admin, 409, []string{`"an ephemeral`}},
		{"DELETE /rooms/VACANT/host", admin, 409, []string{`"the room has no host"`}},
		{"GET /rooms/none", admin, 404, nil},
		{"PATCH /rooms/none", admin, 404, nil},
		{"DELETE /rooms/none", admin, 404, nil},
		{"GET /rooms/none/clients", admin, 404, nil},
		{"DELETE /rooms/none/clients/1", admin, 404, nil},
		{"DELETE /rooms/none/host", admin, 404, nil},
		{"GET /", anyone, 404, nil},
		{"GET /rooms//", anyone, 404, nil},
		{"GET /health//", anyone, 404, nil},
		{"GET /rooms/HOSTED/other", anyone, 404, nil},
		{"DELETE /rooms/HOSTED/clients/one", anyone, 404, nil},
		{"DELETE /rooms/HOSTED/clients/2147483648", anyone, 404, nil},
	} {
		for _, caller := range []string{"stranger", "host", "admin"} {
			g := newRig(t, Config{})
			got := g.call(map[string]string{"host": g.asHost, "admin": asAdmin}[caller], test.route, "{}")
			if caller == "admin" || test.access == anyone || caller == "host" && test.access == adminOrHost {
				got.expect(test.status, test.parts...)
			} else {
				got.expect(401)
			}
		}
	}
}

func TestOtherMethodsAreListed(t *testing.T) {
	g := newRig(t, Config{})
	for route, allowed := range map[string]string{
		"HEAD /health": "GET", "OPTIONS /rooms": "GET, POST", "PUT /rooms/none": "GET, PATCH, DELETE",
		"GET /rooms/none/clients/1": "DELETE", "GET /rooms/none/tickets": "POST",
	} {
		g.call("", route, "").expect(405).expectHeader("Allow", allowed)
	}
}

func TestCredentialsAreExact(t *testing.T) {
	g := newRig(t, Config{})
	g.call("bEARER admin-token", "GET /version", "").expect(200, "version")
	for _, wrong := range []string{
		"admin-token", "Bearer  admin-token", "Bearer\tadmin-token", "Bearer ADMIN-TOKEN", "Bearer admin-toke",
		"Basic admin-token", "Bearer", strings.ToLower(g.asHost),
	} {
		g.call(wrong, "PATCH /rooms/HOSTED", "broken", "Content-Type", "text/plain").expect(401)
	}
	g.handler = New(Config{Rooms: g.rooms})
	g.call("Bearer ", "GET /rooms", "").expect(401)
	g.call("Bearer ", "DELETE /rooms/VACANT", "").expect(401)
}

func TestDeletionsTakeEffect(t *testing.T) {
	g := newRig(t, Config{})
	g.call(g.asHost, "DELETE /rooms/HOSTED/clients/1", "").expect(204)
	if !g.client.closed || g.host.closed {
		t.Errorf("a kick closed the client: %t, and the host: %t", g.client.closed, g.host.closed)
	}
	g.call(g.asHost, "DELETE /rooms/HOSTED", "").expect(204)
	g.call(asAdmin, "DELETE /rooms/VACANT", "").expect(204)
	g.call(asAdmin, "GET /rooms", "").expect(200, "[]")
}

func TestRemovingAHostVoidsItsToken(t *testing.T) {
	g := newRig(t, Config{})
	var offer blitz.HostPromoted
	g.must(offer.Parse(g.connect(blitz.ClientJoin{RoomCode: []byte(g.codes.Replace("VACANT"))}).sent[0]))
	g.call(asAdmin, "GET /rooms/VACANT", "").expect(200, `Count":0,"hasHost":false,"hasPendingHostClaim":true`)
	g.call(asAdmin, "DELETE /rooms/VACANT/host", "").expectString(409, "no host")

	var created blitz.RoomCreated
	g.must(created.Parse(g.connect(blitz.HostClaim{RoomCode: offer.RoomCode, ClaimToken: offer.ClaimToken}).sent[0]))
	asHost := "Bearer " + string(created.HostToken)
	g.call(asHost, "PATCH /rooms/VACANT", "{}").expect(200, `"hasHost":true,"hasPendingHostClaim":false`)
	g.call(asAdmin, "DELETE /rooms/VACANT/host", "").expect(204)
	g.call(asHost, "PATCH /rooms/VACANT", "{}").expect(401)
}

func TestClientDetails(t *testing.T) {
	for name, want := range map[string]string{
		"":            `[{"virtualClientId":1}]`,
		"IDS":         `[{"virtualClientId":1}]`,
		"IpAddresses": `[{"virtualClientId":1,"ipAddress":"192.0.2.7"}]`,
		"ipendpoints": `[{"virtualClientId":1,"ipAddress":"192.0.2.7","port":4000}]`,
	} {
		details, err := ParseClientDetails(name)
		g := newRig(t, Config{ClientDetails: details})
		g.must(err)
		g.call(asAdmin, "GET /rooms/HOSTED/clients", "").expect(200, want).
			expectHeader("Content-Type", "application/json; charset=utf-8")
	}
	if _, err := ParseClientDetails("names"); err == nil {
		t.Error("an unknown level was accepted")
	}
}

type fakePipes struct {
	failure error
	changed []string
}

func (p *fakePipes) Tickets(_ context.Context, code string, body []byte) (api.TokenReply, error) {
	return api.TokenReply{Tickets: []api.Ticket{{Match: code, Player: fmt.Sprint(len(body))}}}, p.failure
}

func (p *fakePipes) Members(code string) (api.Match, error) { return api.Match{Match: code}, p.failure }

func (p *fakePipes) SetPermissions(_, player, pipe string, _ []byte) error {
	p.changed = append(p.changed, player+" in "+pipe)
	return p.failure
}

func TestMemberRoutes(t *testing.T) {
	pipes := &fakePipes{}
	g := newRig(t, Config{Pipes: pipes})
	g.call(g.asHost, "GET /rooms/HOSTED/members", "").expect(200, `"match":"HOSTED"`)
	g.call(g.asHost, "GET /rooms/VACANT/members", "").expect(401, "unauthorized")
	g.call(g.asHost, "PATCH /rooms/VACANT/players/bob", "").expect(401, "unauthorized")
	g.call(g.asHost, "PATCH /rooms/HOSTED/PLAYERS/Bob%2F%2525?pipe=a%2Fb", "").expect(204)
	g.call(asAdmin, "PATCH /rooms/HOSTED/players/Zo%C3%AB", "").expect(204)
	for _, query := range []string{"pipe=", "pipes=a", "pipe=a&pipe=b", "pipe=a&x=1", "pipe=%zz"} {
		g.call(asAdmin, "PATCH /rooms/HOSTED/players/bob?"+query, "").expect(400, "invalid_request")
	}
	if got := strings.Join(pipes.changed, ", "); got != "Bob/%25 in a/b, Zoë in " {
		t.Errorf("changed %s", got)
	}
	newRig(t, Config{}).call(asAdmin, "GET /rooms/HOSTED/members", "").expect(409, "no_broker")
}

func TestDrainingRefusesOnlyNewRooms(t *testing.T) {
	g := newRig(t, Config{})
	g.rooms.SetDraining(true)
	g.call(asAdmin, "POST /rooms", "{}").expectString(503, "draining")
	var refusal blitz.Error
	if g.must(refusal.Parse(g.connect(blitz.HostRegister{MaximumClients: 1}).sent[0])); refusal.Code != blitz.ErrUnknown {
		t.Errorf("HostRegister got error %d", refusal.Code)
	}
	var offer blitz.HostPromoted
	g.must(offer.Parse(g.connect(blitz.ClientJoin{RoomCode: []byte(g.codes.Replace("VACANT"))}).sent[0]))
	g.connect(blitz.HostClaim{RoomCode: offer.RoomCode, ClaimToken: offer.ClaimToken})
	g.call(asAdmin, "GET /rooms/VACANT", "").expect(200, `"hasHost":true`)
	g.rooms.SetDraining(false)
	g.call(asAdmin, "POST /rooms", "{}").expect(200, "code")
}

func TestTickets(t *testing.T) {
	const route = "POST /rooms/HOSTED/tickets"
	pipes := &fakePipes{}
	g := newRig(t, Config{LargestPatch: 2_000_000, Pipes: pipes})
	g.call(g.asHost, route, "abc", "Content-Type", "").expect(200, `"match":"HOSTED"`, `"player":"3"`).
		expectHeader("Cache-Control", "no-store")
	g.call(asAdmin, route, strings.Repeat(" ", api.MaxBodySize)).expect(200, "tickets")
	g.call(asAdmin, route, strings.Repeat(" ", api.MaxBodySize+1)).expect(413, `"code":"too_large"`)
	g.call(g.asHost, "POST /rooms/VACANT/tickets", "").expect(401, `{"error":{"code":"unauthorized"`)

	pipes.failure = fmt.Errorf("wrapped: %w", &api.Error{Status: 429, Code: "slow", Message: "wait", RetryAfter: 2 * time.Second})
	g.call(asAdmin, route, "").expect(429, `{"error":{"code":"slow","message":"wait"}}`).expectHeader("Retry-After", "2")
	pipes.failure = room.ErrNoRoom
	g.call(asAdmin, route, "").expect(404, `"code":"not_found"`)
	pipes.failure = errors.New("dial 10.0.0.1")
	if got := g.call(asAdmin, route, "").expect(503, `"code":"unavailable"`); strings.Contains(got.Body.String(), "10.0") {
		t.Errorf("the answer reveals the broker's address: %s", got.Body)
	}

	g = newRig(t, Config{})
	g.call("", route, "").expect(401, "unauthorized")
	g.call(g.asHost, route, "").expect(409, `"code":"no_broker"`, "--broker")
}
