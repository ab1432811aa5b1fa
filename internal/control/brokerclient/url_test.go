package brokerclient

import (
	"strings"
	"testing"
)

func TestABadURLsPasswordIsNotRepeated(t *testing.T) {
	for _, text := range []string{"https://me:hunter2@broker", "htps://me:hunter2@broker", "https://me:hunter2@broker:port"} {
		if _, err := ParseURL(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
