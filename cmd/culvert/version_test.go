package main

import (
	"runtime/debug"
	"testing"
)

func TestVersionNamesTheCommit(t *testing.T) {
	build := &debug.BuildInfo{Main: debug.Module{Version: "v1.2.3"}}
	bare := versionOf(build)
	build.Settings = []debug.BuildSetting{{Key: "vcs.revision", Value: "0123456789abcdef"}}
	if stamped := versionOf(build); bare != "v1.2.3" || stamped != "v1.2.3 commit 0123456789ab" {
		t.Errorf("got %q and %q", bare, stamped)
	}
}
