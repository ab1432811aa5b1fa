package broker

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
)

func TestABacklogOfEventsKeepsToItsShare(t *testing.T) {
	config := testConfig(t)
	config.Webhooks = map[string]string{"chess": "http://10.0.0.2/"}
	h := newHarness(t, config)
	h.broker.webhooks.setWaiting("chess", maxAppEvents/3)
	r := report("r", "run", "eu")
	r.Activity.Through = 5
	for app := range h.broker.keys.Load().webhookKeys {
		part := heartbeat.MatchActivity{Match: grant.Match{App: app, Name: "m", Instance: app}}
		for i, player := range []string{"a", "b", "c", "d", "e"} {
			part.Entries = append(part.Entries, grant.Activity{Serial: uint64(i + 1), At: time.Now(), Kind: grant.Joined, Player: player})
		}
		r.Activity.Matches = append(r.Activity.Matches, part)
	}
	if recorded := h.beat(r).Recorded; recorded != 5 {
		t.Fatalf("recorded through %d", recorded)
	}
	chess, _ := h.broker.fleet.store.Journal(t.Context(), "chess", "m")
	if len(chess.Events) != 3 || chess.Events[0].Body.Data.Player != "c" {
		t.Errorf("kept %+v, want the newest three", chess.Events)
	}
	golf, _ := h.broker.fleet.store.Journal(t.Context(), "golf", "m")
	if usage, _ := golf.Usage(""); len(golf.Events) != 0 || len(usage.Players) != 5 {
		t.Errorf("an app with no webhook has %d events and %d players", len(golf.Events), len(usage.Players))
	}
}

func TestAWebhookNeedsAURLAndAKey(t *testing.T) {
	for app, url := range map[string]string{"chess": "ftp://host/", "golf": "https://", "chass": "https://host/"} {
		config := testConfig(t)
		config.Webhooks = map[string]string{app: url}
		if _, err := New(config); err == nil {
			t.Errorf("%s:%s was accepted", app, url)
		}
	}
}

func TestAReloadWarnsOfAWebhookWithNoKey(t *testing.T) {
	var logged bytes.Buffer
	config := testConfig(t)
	config.Logger = slog.New(slog.NewTextHandler(&logged, nil))
	b := newHarness(t, config).broker
	config.Webhooks = map[string]string{"chass": "https://host/secret"}
	if err := b.Rekey(config); err != nil || !strings.Contains(logged.String(), "chass") || strings.Contains(logged.String(), "secret") {
		t.Errorf("got %v, and the log %q", err, &logged)
	}
}
