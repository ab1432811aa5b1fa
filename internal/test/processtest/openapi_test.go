package processtest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/roomkey"
	"github.com/culvert/culvert/internal/test/openapitest"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/room"
)

// TestOpenAPIHoldsAgainstTheServers puts a validating proxy before each API. The relay and a player use the
// broker's too, which covers the routes that only they can call.
func TestOpenAPIHoldsAgainstTheServers(t *testing.T) {
	t.Parallel()
	shell := withRooms.With(withSecrets.Env...).With("CULVERT_ADMIN_TOKEN=" + fleetAdminToken)
	broker := startServer(t, shell, "broker", "--signing-key", save(t, bare.Run(t, "keygen").ExpectSuccess()))
	brokerAPI := watchAPI(t, openapitest.Broker, brokerURL(broker))
	brokerAPI.call(apiKey, "POST /v1/tokens", `{"match":"m","members":[{"player":"a","pipe":"voice"}]}`, 503)
	relay := startServer(t, shell,
		"relay", "--broker", brokerAPI.url, "--region=eu", "--relay-id=eu-1", "--client-details=IpEndpoints")
	roomAPI := watchAPI(t, openapitest.Rooms, relay.Stdout.Field("Room API"))

	exerciseOpenRoutes(brokerAPI)
	exerciseMatches(brokerAPI)
	exerciseRooms(roomAPI, brokerAPI, room.Config{Address: relay.Stdout.Field("Rooms"), Key: "my game"})
	brokerAPI.join(brokerAPI.call(apiKey, "POST /v1/tokens", `{"match":"m","members":[{"player":"a","pipe":"p"}]}`, 200))
	exerciseAdmin(brokerAPI)

	relay.Kill() // so that the player renews
	startServer(t, shell, "relay", "--broker", brokerAPI.url, "--region=eu")
	for _, watched := range []watchedAPI{roomAPI, brokerAPI} {
		eventually(t, func() error {
			if routes := watched.contract.Unexercised(); len(routes) > 0 {
				return fmt.Errorf("no call has succeeded on %q", routes)
			}
			return nil
		})
	}
}

func exerciseOpenRoutes(broker watchedAPI) {
	for _, path := range []string{"/health", "/.well-known/jwks.json"} {
		broker.call("", "GET "+path, "", 200)
		broker.call("", "HEAD "+path, "", 200)
	}
	broker.awaitText("", "GET /v1/regions", `"eu"`)
	broker.call("", "POST /v1/regions/best",
		`{"players":[{"regions":[{"id":"eu","rttMs":21,"loss":0.1}]},{"regions":[]}],"current":"eu"}`, 200)
	broker.call("", "POST /v1/regions/best", `{}`, 400)
	broker.call("wrong", "POST /v1/tokens/renew", "", 401)
}

func exerciseMatches(broker watchedAPI) {
	const members = `"members":[{"player":"alice/1","pipe":"voice","send":true,"receive":true,"direct":false,
		"bytesPerSecond":8000,"metadata":"Alice","loudest":4,"director":true},{"player":76561198000000001,"pipe":"voice",
		"hearing":"everything","hidden":true,"metadata":"Caster","loudest":4,"director":true}]`
	broker.join(broker.call(apiKey, "POST /v1/tokens",
		`{"match":"m42","region":"eu","stayInRegion":true,"ttlSeconds":60,`+members+`}`, 200))
	broker.call(apiKey, "POST /v1/tokens",
		`{"match":43,"players":[{"regions":[{"id":"eu","rttMs":21,"loss":0}]}],`+members+`}`, 200)
	broker.call(apiKey, "POST /v1/tokens", `{"match":"m44","region":"mars",`+members+`}`, 400)
	broker.call(apiKey, "POST /v1/tokens", strings.Repeat(" ", api.MaxBodySize+1), 413)
	broker.call("", "POST /v1/tokens", `{}`, 401)

	broker.awaitText(apiKey, "GET /v1/matches/m42", `"alice/1"`)
	broker.call(apiKey, "PATCH /v1/matches/m42/players/alice%2F1?pipe=voice", `{"send":false,"receive":true,"hearing":"listed"}`, 204)
	broker.call(apiKey, "PATCH /v1/matches/m42/hearing?pipe=voice", `{"hears":{"alice/1":["bob",7],"bob":[]}}`, 204)
	broker.call(apiKey, "PATCH /v1/matches/m42/hearing", `{"hears":{"bob":[]}}`, 400)
	broker.call(apiKey, "PATCH /v1/matches/m42/players/alice%2F1", `{"sned":false}`, 400)
	broker.call(apiKey, "DELETE /v1/matches/m42/players/alice%2F1?pipe=voice&reason=idle", "", 204)
	for _, query := range []string{"reason=" + strings.Repeat("x", 257), "reason=%FF", "reason=a%0Ab", "reason=a&reason=b"} {
		broker.call(apiKey, "DELETE /v1/matches/m42?"+query, "", 400)
	}
	broker.call(apiKey, "DELETE /v1/matches/m42?reason=over", "", 204)
	broker.awaitText(apiKey, "GET /v1/matches/m42/usage", `"alice/1"`)
	broker.call(apiKey, "GET /v1/matches/m42", "", 404)
}

func exerciseAdmin(broker watchedAPI) {
	broker.join(broker.call(apiKey, "POST /v1/tokens", `{"match":"m2","members":[{"player":"a","pipe":"p"}]}`, 200))
	broker.awaitText(fleetAdminToken, "GET /v1/admin/matches?prefix=m&limit=1", `"next"`)
	broker.awaitText(fleetAdminToken, "GET /v1/admin/players/a/matches", `"m2"`)
	broker.call(fleetAdminToken, "GET /v1/admin/apps/game/matches/m2", "", 200)
	broker.call(fleetAdminToken, "DELETE /v1/admin/apps/game/matches/m2/players/a?pipe=p", "", 204)
	broker.call(fleetAdminToken, "DELETE /v1/admin/apps/game/matches/m2", "", 204)

	broker.call(fleetAdminToken, "GET /v1/relays?after=a", "", 200)
	broker.call(apiKey, "GET /v1/relays", "", 401)
	broker.call(fleetAdminToken, "POST /v1/relays/eu-1/drain", "", 204)
	broker.call(fleetAdminToken, "DELETE /v1/relays/eu-1/drain", "", 204)
	broker.call(fleetAdminToken, "POST /v1/relays/eu-2/drain", "", 404)
}

func exerciseRooms(rooms, broker watchedAPI, config room.Config) {
	t := rooms.t
	rooms.call("", "GET /health", "", 200)
	rooms.call(adminToken, "GET /version", "", 200)
	rooms.call("", "GET /rooms", "", 401)
	rooms.call(adminToken, "POST /rooms", `{"displayName":null}`, 400)
	var persistent struct{ Code string }
	rooms.call(adminToken, "POST /rooms",
		`{"maximumClients":8,"displayName":"Lobby","isPublic":true,"metadata":{"mode":"ctf"}}`, 200).decode(&persistent)
	lobby := "/rooms/" + persistent.Code
	rooms.call(adminToken, "DELETE "+lobby+"/host", "", 409)
	promoted := rooms.enter(room.Join(t.Context(), config, persistent.Code))
	rooms.awaitText(adminToken, "GET "+lobby, `"hasHost":true`)
	rooms.call(adminToken, "DELETE "+lobby+"/host", "", 204)
	_ = promoted.Close() // the relay has closed it

	host := rooms.enter(room.Host(t.Context(), config, 4))
	rooms.enter(room.Join(t.Context(), config, host.Code()))
	hosted, token := "/rooms/"+host.Code(), host.HostToken()
	rooms.call(token, "PATCH "+hosted,
		`{"displayName":"Friday","metadataToAdd":{"map":"dust"},"metadataToRemove":["mode"],"listed":true}`, 200)
	rooms.call(adminToken, "GET /rooms", "", 200)
	rooms.call(adminToken, "GET "+hosted+"/clients", "", 200)
	rooms.join(rooms.signed(token, "", "", "POST "+hosted+"/tickets",
		`{"members":[{"player":"bob","pipe":"voice","virtualClientId":1}],"ttlSeconds":60}`, 200))
	rooms.signed(token, "", "", "POST "+hosted+"/tickets", `{"members":[{"player":"a","pipe":"voice","direct":true}]}`, 403)
	rooms.awaitText(token, "GET "+hosted+"/members", `"bob"`)
	rooms.signed(token, "bob", "voice", "PATCH "+hosted+"/players/bob?pipe=voice", `{"send":false}`, 204)
	rooms.signed(token, "nobody", "", "PATCH "+hosted+"/players/nobody", `{"send":false}`, 404)

	broker.awaitText(apiKey, "GET /v1/rooms?region=eu&limit=1", `"next"`)
	broker.call("", "GET /v1/rooms/"+host.Code(), "", 200)
	broker.call("", "GET /v1/rooms/nonsense", "", 404)
	broker.awaitText(fleetAdminToken, "GET /v1/admin/rooms?limit=1", `"listing"`)
	broker.call(fleetAdminToken, "GET /v1/admin"+hosted, "", 200)
	broker.call(fleetAdminToken, "DELETE /v1/admin"+lobby+"/clients/9", "", 204)
	broker.call(fleetAdminToken, "DELETE /v1/admin"+lobby, "", 204)

	rooms.call(token, "DELETE "+hosted+"/clients/1", "", 204)
	rooms.call(token, "DELETE "+hosted, "", 204)
	rooms.call(adminToken, "GET "+hosted, "", 404)
}

type watchedAPI struct {
	t        *testing.T
	url      string
	contract *openapitest.Contract
}

func watchAPI(t *testing.T, file, serverURL string) watchedAPI {
	contract := openapitest.Load(t, file)
	proxy := httptest.NewServer(contract.Watch(proxyTo(t, serverURL)))
	t.Cleanup(proxy.Close)
	return watchedAPI{t, proxy.URL, contract}
}

func (w watchedAPI) call(token, route, body string, status int) httpAnswer {
	w.t.Helper()
	return httpCall(w.t, w.url, token, route, body).expect(status)
}

// signed is call for the routes that need the key of the room's host, which is this process.
func (w watchedAPI) signed(token, player, pipe, route, body string, status int) httpAnswer {
	w.t.Helper()
	signature := roomkey.SignRequest(roomkey.Request{HostToken: token, Player: player, Pipe: pipe, Body: []byte(body)})
	return httpCallWith(w.t, http.Header{roomkey.Header: {signature}}, w.url, token, route, body).expect(status)
}

// awaitText makes sure that a list is validated with something in it.
func (w watchedAPI) awaitText(token, route, text string) {
	w.t.Helper()
	eventually(w.t, func() error {
		if body := w.call(token, route, "", 200).body; !strings.Contains(string(body), text) {
			return fmt.Errorf("%s: %s lacks %s", route, body, text)
		}
		return nil
	})
}

// join spends the first ticket of a reply.
func (w watchedAPI) join(answer httpAnswer) {
	w.t.Helper()
	var reply api.TokenReply
	answer.decode(&reply)
	client := sdk.NewClient(sdk.Config{})
	w.t.Cleanup(func() { _ = client.Close() }) // the relay has gone
	if _, err := client.Join(w.t.Context(), reply.Tickets[0]); err != nil {
		w.t.Fatal(err)
	}
}

func (w watchedAPI) enter(r *room.Room, err error) *room.Room {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { _ = r.Close() }) // the relay has gone
	return r
}
