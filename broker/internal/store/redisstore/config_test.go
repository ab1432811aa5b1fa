package redisstore

import (
	"reflect"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/test/redistest"
)

func TestURLForms(t *testing.T) {
	for config, want := range map[Config]target{
		{URL: "redis://h"}: {addresses: []string{"h:6379"}, prefix: "culvert"},
		{URL: "redis://ann:p%3F@/s@[::1]/2?prefix=eu"}: {
			addresses: []string{"[::1]:6379"}, user: "ann", password: "p?@/s", database: 2, prefix: "eu",
		},
		{URL: "redis+cluster://a:1,b"}: {topology: cluster, addresses: []string{"a:1", "b:6379"}, prefix: "culvert"},
		{URL: "redis+sentinel://:old@a,b:1/m/3?sentinel_password=old", Password: "p", SentinelPassword: "s"}: {
			topology: sentinel, addresses: []string{"a:26379", "b:1"}, master: "m", database: 3,
			password: "p", sentinelPassword: "s", prefix: "culvert",
		},
	} {
		if got, err := config.parse(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v", config.URL, got, err, want)
		}
	}
}

func TestABadURLIsExplainedWithoutItsPassword(t *testing.T) {
	for url, advice := range map[string]string{
		"hunter2":                            "start it with",
		"redis://:hunter2":                   "host:port",
		"redis://:hunter2@":                  "host:port",
		"redis://:hunter2@h:70000":           "host:port",
		"redis://:hunter2%@h":                "%25",
		"redis://:hunter2?@h":                "%3F",
		"redis://:hunter2@a,b":               "several hosts",
		"redis://h/hunter2":                  "a number",
		"redis+sentinel://:hunter2@h":        "name the master",
		"redis+cluster://:hunter2@h/1":       "only database 0",
		"redis://h?password=hunter2":         "only options",
		"redis://:hunter2@h?prefix={a}":      "only letters",
		"redis://:hunter2@h?ca=ca.pem":       "rediss",
		"rediss://:hunter2@h?ca=missing.pem": "missing.pem",
		"rediss://:hunter2@h?ca=config.go":   "no PEM",
		"rediss://:hunter2@h?cert=config.go": "cert and key",
	} {
		_, err := Config{URL: url}.parse()
		if err == nil || !strings.Contains(err.Error(), advice) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v; want %q and no password", url, err, advice)
		}
	}
}

func TestAWrongPasswordOrAuthorityIsRefused(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t, secured).URL()
	address, _, _ := strings.Cut(url, "?")
	for want, config := range map[string]Config{
		"WRONGPASS":   {URL: url, Password: "hunter2"},
		"certificate": {URL: address, Password: "hunter2"},
	} {
		s := must(Open(config))
		defer s.Close()
		eventually(t, "an error about "+want, func() bool {
			_, err := s.Age(t.Context())
			if err == nil || strings.Contains(err.Error(), "hunter2") {
				t.Fatalf("got %v; want an error with no password", err)
			}
			return strings.Contains(err.Error(), want)
		})
	}
}
