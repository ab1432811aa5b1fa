package gameserver_test

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/sdk/gameserver"
)

func TestInvalidTextIsRefusedRatherThanRewritten(t *testing.T) {
	brokerURL, stop := startCulvert()
	defer stop()
	client, err := gameserver.NewClient(gameserver.Config{BrokerURL: brokerURL, APIKey: "example-key"})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	_, err = client.Ticket(t.Context(), "m", gameserver.Member{Player: "Zo\xeb", Pipe: "voice"})
	if !errors.Is(err, api.ErrInvalidRequest) || !strings.Contains(err.Error(), "members[0].player") {
		t.Errorf("got %v", err)
	}
}

func TestLinksNoServer(t *testing.T) {
	imports, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, unwanted := range []string{"/culvert/broker\n", "/culvert/relay\n", "golang-jwt"} {
		if strings.Contains(string(imports), unwanted) {
			t.Errorf("a game server would link %q", unwanted)
		}
	}
}
