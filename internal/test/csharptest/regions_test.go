package csharptest

import "testing"

func TestFindingARegion(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		_, shell := startPinned(t)
		t.Log(p.startTest(t, shell, "FindingRegions").ExpectSuccess())
	})
}
