package main

import (
	"fmt"
	"strings"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/relay"
)

// row is empty for a value that is.
func row(label, value string) string {
	if value == "" {
		return ""
	}
	return fmt.Sprintf("%-16s%s\n", label+":", value)
}

func describeBroker(b *broker.Broker) string {
	return row("Broker URL", b.URL()) + row("Broker pin", b.Pin())
}

func describeRelay(r *relay.Relay) (text string) {
	if urls := relayURLs(r); len(urls) > 0 {
		text = row("Relay", strings.Join(urls, " ")) + row("Region", r.Info().Region)
	}
	return text + row("Rooms", r.RoomAddress()) + row("Rooms for web", r.RoomWebURL()) + row("Room API", r.RoomAPIURL())
}

func relayURLs(r *relay.Relay) (urls []string) {
	for _, endpoint := range r.Info().Endpoints {
		urls = append(urls, endpoint.URL)
	}
	return urls
}

const readyLine = "Ready.\n"
