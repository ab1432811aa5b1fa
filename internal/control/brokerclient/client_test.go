package brokerclient

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
)

func TestConfig(t *testing.T) {
	for config, ok := range map[*Config]bool{
		{URL: "http://127.0.0.1:7700/"}:                          true,
		{URL: "http://[::1]:7700"}:                               true,
		{URL: "https://example.com/culvert"}:                     true,
		{URL: "http://example.com", AllowPlaintext: true}:        true,
		{URL: "http://example.com"}:                              false,
		{URL: "example.com:7700"}:                                false,
		{URL: "https://example.com?x=1"}:                         false,
		{URL: "https://example.com", Pin: "short"}:               false,
		{URL: "http://localhost", Pin: strings.Repeat("ab", 32)}: false,
	} {
		if _, err := New(*config); (err == nil) != ok {
			t.Errorf("%+v: got %v", config, err)
		}
	}
}

func TestReplies(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/prefix/v1/tokens/renew":
			_, _ = io.WriteString(w, `{"token":"`+r.Header.Get("Authorization")+`","later":1}`)
		case "/prefix/refuse":
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusServiceUnavailable)
			_, _ = io.WriteString(w, `{"error":{"code":"no_relay","message":"start one"}}`)
		case "/prefix/redirect":
			http.Redirect(w, r, "/prefix/v1/tokens/renew", http.StatusTemporaryRedirect)
		case "/prefix/huge":
			_, _ = w.Write(make([]byte, maxReplySize+1))
		}
	}))
	defer server.Close()
	client, err := New(Config{URL: server.URL + "/prefix/"})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if ticket, err := client.Renew(t.Context(), "secret", ""); err != nil || ticket.Token != "Bearer secret" {
		t.Errorf("got %+v, %v", ticket, err)
	}
	get := func(path string) error { return client.Do(t.Context(), http.MethodGet, path, "", nil, nil) }
	want := api.Error{Code: api.ErrNoRelay, Message: "start one", Status: 503, RetryAfter: 2 * time.Second}
	if got, ok := errors.AsType[*api.Error](get("/refuse")); !ok || *got != want {
		t.Errorf("refusal: %+v", got)
	}
	if got, ok := errors.AsType[*api.Error](get("/redirect")); !ok || got.Status != http.StatusTemporaryRedirect {
		t.Errorf("redirect: %+v", got)
	}
	if get("/huge") == nil {
		t.Error("a reply over the limit was taken")
	}
}
