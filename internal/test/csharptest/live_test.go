package csharptest

import "testing"

func TestPlayersThroughDev(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		_, shell := startDev(t)
		t.Log(p.startTest(t, shell, "Players").ExpectSuccess())
	})
}

func TestPlayersThroughAPinnedServer(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		_, shell := startPinned(t)
		t.Log(p.startTest(t, shell, "Players").ExpectSuccess())
	})
}
