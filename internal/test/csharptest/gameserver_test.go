package csharptest

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/sdk/gameserver"
)

func TestAGameServerCallsAPinnedBroker(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		_, shell := startPinned(t)
		t.Log(p.startTest(t, shell, "GameServerCalls").ExpectSuccess())
	})
}

func TestAGameServerListsRooms(t *testing.T) {
	const rooms = 51 // more than a page
	onEachPlatform(t, func(t *testing.T, p platform) {
		dev, shell := startDev(t)
		field := dev.Stdout.Field
		for range rooms {
			createRoom(t, field("Room API"), field("Room API token"))
		}
		awaitListed(t, gameserver.Config{BrokerURL: field("Broker URL"), APIKey: field("API key")}, rooms)
		t.Log(p.startTest(t, shell, "RoomList", strconv.Itoa(rooms), field("Rooms"), field("Room API"), field("Rooms for web")).ExpectSuccess())
	})
}

func createRoom(t *testing.T, api, token string) {
	t.Helper()
	const room = `{"isPublic": true, "displayName": "<é>", "maximumClients": 8, "metadata": {"mode": "ctf"}}`
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, api+"/rooms", strings.NewReader(room))
	if err != nil {
		t.Fatal(err)
	}
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	if response.Body.Close(); response.StatusCode != http.StatusOK {
		t.Fatal(response.Status)
	}
}

// awaitListed waits for the heartbeat that tells the broker of new rooms.
func awaitListed(t *testing.T, config gameserver.Config, want int) {
	t.Helper()
	game, err := gameserver.NewClient(config)
	if err != nil {
		t.Fatal(err)
	}
	defer game.Close()
	for deadline := time.Now().Add(e2e.Patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		listed := 0
		for _, err := range game.Rooms(t.Context(), "") {
			if listed++; err != nil {
				t.Fatal(err)
			}
		}
		if listed == want {
			return
		}
	}
	t.Fatal("the rooms were not listed")
}
