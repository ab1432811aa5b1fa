package settings

import (
	"maps"
	"strings"
	"testing"
)

func TestWebhooksAreReadByApp(t *testing.T) {
	t.Setenv(webhooksVariable, "chess: https://a.example:8443/x?y=1,\r\n# golf:https://old\r\n'http://127.0.0.1:8080'")
	want := map[string]string{"chess": "https://a.example:8443/x?y=1", "default": "http://127.0.0.1:8080"}
	if got, err := Webhooks(); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for text, cure := range map[string]string{"chess:a.example/secret": "app:https://", "a:http://x/secret,a:http://y": "twice"} {
		t.Setenv(webhooksVariable, text)
		if _, err := Webhooks(); err == nil || !strings.Contains(err.Error(), cure) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
