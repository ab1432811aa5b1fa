package systemtest

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/test/testneed"
	"github.com/culvert/culvert/sdk/room"
)

func TestWebClientsOfEachAddressFamilyShareARoom(t *testing.T) {
	testneed.OwnNetwork(t, func() {
		w := realWorld(t, "")
		host, _ := w.inRoomVia("127.0.0.1", "")
		for i, address := range []string{"127.0.0.1", "[::1]", "[::ffff:127.0.0.1]"} {
			ws, _, err := new(websocket.Dialer).Dial(strings.Replace(w.relay.RoomWebURL(), "127.0.0.1", address, 1), nil) //nolint:bodyclose // it is in memory
			w.must(err)
			w.Cleanup(func() { _ = ws.Close() })
			(&page{player: &player{w: w}, ws: ws}).giveKey().askToJoin(host.Code())
			host.expect(room.EventConnected, int32(i+1))
		}
		operator, err := brokerclient.New(brokerclient.Config{URL: w.relay.RoomAPIURL()})
		w.must(err)
		defer operator.Close()
		var clients []struct{ IPAddress string }
		w.must(operator.Do(w.Context(), http.MethodGet, "/rooms/"+host.Code()+"/clients", adminToken, nil, &clients))
		if got, want := fmt.Sprint(clients), "[{127.0.0.1} {::1} {127.0.0.1}]"; got != want {
			t.Fatalf("the clients are listed as %s, want %s", got, want)
		}
	})
}
