package processtest

import (
	"strings"
	"testing"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
	"github.com/culvert/culvert/sdk/room"
)

func TestABrokerWorksUnderAPathPrefix(t *testing.T) {
	t.Parallel()
	proxy := e2e.StartPrefixProxy(t, apiKey)
	servers := withRooms.With(withSecrets.Env...)
	key := save(t, bare.Run(t, "keygen").ExpectSuccess())
	proxy.LeadTo("http://127.0.0.1:" + loggedPort(startServer(t, servers, "broker", "--signing-key", key, "--public-url", proxy.URL)))
	relay := startServer(t, servers, "relay", "--broker", proxy.URL)

	shell := bare.With("CULVERT_BROKER="+proxy.URL, "CULVERT_API_KEY="+apiKey)
	expectText(t, newTicket(t, shell, "alice").Broker+"/", proxy.URL)
	for _, command := range []string{
		"regions", "doctor", "health --url " + proxy.URL + "health/", "bench tickets --rate=10 --warm-up=0s --duration=300ms",
	} {
		shell.Run(t, strings.Fields(command)...).ExpectSuccess()
	}
	hostARoomUnderPrefixes(t, proxy.URL, relay)

	game, err := gameserver.NewClient(gameserver.Config{BrokerURL: proxy.URL, APIKey: apiKey})
	if err != nil {
		t.Fatal(err)
	}
	defer game.Close()
	alice, bob := joinBoth(t, game, sdk.Config{})
	relay.Kill()
	startServer(t, servers, "relay", "--broker", proxy.URL, "--pipe-port", portOf(t, relay, "Relay"))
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
	roomAPI := e2e.StartPrefixProxy(t, apiKey)
	roomAPI.LeadTo(relay.Stdout.Field("Room API"))
	address := relay.Stdout.Field("Rooms")
	host, err := room.Host(t.Context(), room.Config{Address: address, Key: "my game", APIURL: roomAPI.URL}, 4)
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
