package main

import (
	"fmt"
	"strings"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/relay"
)

func row(label, value string) string { return fmt.Sprintf("%-16s%s\n", label+":", value) }

func describeBroker(b *broker.Broker) string {
	text := row("Broker URL", b.URL())
	if b.Pin() != "" {
		text += row("Broker pin", b.Pin())
	}
	return text
}

func describeRelay(r *relay.Relay) string {
	text := describePipes(r)
	if r.RoomAddress() != "" {
		text += row("Rooms", r.RoomAddress())
	}
	if r.RoomWebURL() != "" {
		text += row("Rooms for web", r.RoomWebURL())
	}
	if r.RoomAPIURL() != "" {
		text += row("Room API", r.RoomAPIURL())
	}
	return text
}

func describePipes(r *relay.Relay) string {
	urls := relayURLs(r)
	if len(urls) == 0 {
		return ""
	}
	return row("Relay", strings.Join(urls, " ")) + row("Region", r.Info().Region)
}

func relayURLs(r *relay.Relay) (urls []string) {
	for _, endpoint := range r.Info().Endpoints {
		urls = append(urls, endpoint.URL)
	}
	return urls
}

const readyLine = "Ready.\n"
