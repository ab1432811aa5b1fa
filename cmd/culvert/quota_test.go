package main

import (
	"strings"
	"testing"
)

func TestBrokerLimitFlagsReachTheBroker(t *testing.T) {
	t.Parallel()
	servers := onFreePorts.With("CULVERT_API_KEYS=flood:flood-key,game:"+apiKey, "CULVERT_DATA_DIR="+t.TempDir())
	shell := bare.With("CULVERT_BROKER=" + brokerURL(startServer(t, servers, "serve", "--max-app-matches-per-second=1")))
	shell.With("CULVERT_API_KEY=flood-key").Run(t, strings.Fields("bench tickets --rate=400 --connections=400 --warm-up=0s --duration=1s")...).
		Stdout.Await("--max-app-matches-per-second")
	newTicket(t, shell.With("CULVERT_API_KEY="+apiKey), "alice")
}
