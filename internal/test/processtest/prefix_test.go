package processtest

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
	"github.com/culvert/culvert/sdk/room"
)

// prefixProxy serves its target under a path prefix, and nothing outside it.
type prefixProxy struct {
	url    string // ends with a slash
	target atomic.Pointer[url.URL]
}

func startPrefixProxy(t *testing.T) *prefixProxy {
	p := new(prefixProxy)
	server := httptest.NewServer(http.StripPrefix("/some/prefix", e2e.Buffered(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(p.target.Load()) },
	})))
	t.Cleanup(server.Close)
	p.url = server.URL + "/some/prefix/"
	return p
}

func (p *prefixProxy) leadTo(t *testing.T, target string) {
	t.Helper()
	u, err := url.Parse(target)
	if err != nil {
		t.Fatal(err)
	}
	p.target.Store(u)
}

func TestABrokerWorksUnderAPathPrefix(t *testing.T) {
	t.Parallel()
	proxy := startPrefixProxy(t)
	servers := withRooms.With(withSecrets.Env...)
	key := save(t, bare.Run(t, "keygen").ExpectSuccess())
	proxy.leadTo(t, "http://127.0.0.1:"+loggedPort(startServer(t, servers, "broker", "--signing-key", key, "--public-url", proxy.url)))
	relay := startServer(t, servers, "relay", "--broker", proxy.url)

	shell := bare.With("CULVERT_BROKER="+proxy.url, "CULVERT_API_KEY="+apiKey)
	expectText(t, newTicket(t, shell, "alice").Broker+"/", proxy.url)
	for _, command := range []string{
		"regions", "doctor", "health --url " + proxy.url + "health/", "bench tickets --rate=10 --warm-up=0s --duration=300ms",
	} {
		shell.Run(t, strings.Fields(command)...).ExpectSuccess()
	}
	hostARoomUnderPrefixes(t, proxy.url, relay)

	game, err := gameserver.NewClient(gameserver.Config{BrokerURL: proxy.url, APIKey: apiKey})
	if err != nil {
		t.Fatal(err)
	}
	defer game.Close()
	alice, bob := joinBoth(t, game, sdk.Config{})
	relay.Kill()
	startServer(t, servers, "relay", "--broker", proxy.url, "--pipe-port", portOf(t, relay, "Relay"))
	expectRecovery(t, alice, bob)
	if match, err := game.Match(t.Context(), "match"); err != nil || len(match.Members) != 2 {
		t.Errorf("got %+v, %v; want two members", match, err)
	}
}

// loggedPort is for a broker that prints only its public URL.
func loggedPort(broker *e2e.Process) string {
	broker.Stdout.Await(" url=")
	_, rest, _ := strings.Cut(broker.Stdout.String(), "address=127.0.0.1:")
	port, _, _ := strings.Cut(rest, " ")
	return port
}

func hostARoomUnderPrefixes(t *testing.T, brokerURL string, relay *e2e.Process) {
	t.Helper()
	roomAPI := startPrefixProxy(t)
	roomAPI.leadTo(t, relay.Stdout.Field("Room API"))
	address := relay.Stdout.Field("Rooms")
	host, err := room.Host(t.Context(), room.Config{Address: address, Key: "my game", APIURL: roomAPI.url}, 4)
	if err != nil {
		t.Fatal(err)
	}
	defer host.Close()
	if tickets, err := host.Tickets(t.Context(), api.RoomMember{Member: api.Member{Player: "host", Pipe: "voice"}}); err != nil || tickets[0].Broker+"/" != brokerURL {
		t.Errorf("got %+v, %v", tickets, err)
	}
	if found, err := (room.Directory{BrokerURL: brokerURL}).Find(t.Context(), room.Config{}, host.Code()); err != nil || found.Address != address {
		t.Errorf("got %+v, %v; want the relay at %s", found, err, address)
	}
}
