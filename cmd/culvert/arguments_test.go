package main

import (
	"strings"
	"testing"
)

func TestBlitzSyntax(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"--port 7770 -l debug":           "relay --port 7770 -l debug",
		"-p:1 --http-port:2":             "relay -p=1 --http-port=2",
		`--cors:C:\a:b --bind ::1`:       `relay --cors=C:\a:b --bind ::1`,
		`--cors=C:\a`:                    `relay --cors=C:\a`,
		"--cors dev":                     "relay --cors dev",
		"--disable-http":                 "relay --disable-http",
		"--disable-http -p 1":            "relay --disable-http -p 1",
		"--disable-http fALSE -p 1":      "relay --disable-http=false -p 1",
		"serve --disable-http:tRUE -p:1": "serve --disable-http=true -p=1",
		"-l debug dev":                   "-l debug dev",
		"--help":                         "--help",
		"server":                         "server",
	} {
		if got := strings.Join(acceptBlitzSyntax(rootCommand(), strings.Fields(line)), " "); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
