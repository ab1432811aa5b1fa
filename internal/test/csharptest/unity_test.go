package csharptest

import (
	"net/url"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
)

func TestPlayerObjectsThroughDev(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		dev, shell := startDev(t)
		room := []string{dev.Stdout.Field("Rooms for web"), dev.Stdout.Field("Connection key"), dev.Stdout.Field("Room API")}
		for _, test := range []*e2e.Process{
			p.startTest(t, shell, "PlayerObjects"),
			p.startTest(t, shell, "UnityComponents"),
			p.startTest(t, shell, "SelfTestScene", "PASS", "FAIL", "PASS", "PASS", "PASS"), // dev pins nothing
			p.startTest(t, e2e.Shell{}, append([]string{"PlayerObjectsInARoom"}, room...)...),
		} {
			t.Log(test.ExpectSuccess())
		}
	})
}

func TestPlayerObjectsGetNewTicketsAfterARestart(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		dev, shell := startDev(t)
		broker, err := url.Parse(dev.Stdout.Field("Broker URL"))
		if err != nil {
			t.Fatal(err)
		}
		game := p.startTest(t, shell, "PlayerObjectsAcrossARestart")
		game.Stdout.Await("joined\n")
		dev.Kill()
		startServer(t, e2e.Shell{}.With("CULVERT_API_KEYS="+dev.Stdout.Field("API key")),
			"dev", "--broker-port="+broker.Port(), "--pipe-port=0", "--port=0", "--http-port=0")
		t.Log(game.ExpectSuccess())
	})
}

func TestTheSelfTestPassesAgainstAPinnedServer(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		_, shell := startPinned(t)
		t.Log(p.startTest(t, shell, "SelfTestScene", "PASS", "PASS", "PASS", "PASS", "PASS").ExpectSuccess())
	})
}
