package csharptest

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/testneed"
)

// startPage runs a script in Chromium. That has to be in the player's network, where a test cannot drive it.
func startPage(t *testing.T, shell e2e.Shell, script string, flags ...string) *e2e.Process {
	t.Helper()
	dir := t.TempDir()
	e2e.Shell{Program: testneed.NodeTool(t, "esbuild")}.Run(t, save(t, script), "--bundle", "--outfile="+dir+"/page.js").ExpectSuccess()
	must(t, os.WriteFile(dir+"/index.html", []byte(`<script src="page.js"></script>`), 0o600))
	page := "file://" + dir + "/index.html"
	if shell.Namespace == "" { // a file cannot start an audio worklet
		site := httptest.NewServer(http.FileServer(http.Dir(dir)))
		t.Cleanup(site.Close)
		page = site.URL
	}
	shell.Program = testneed.Program(t, "chromium")
	platforms[0].need(t) // the build would starve the page
	return shell.Start(t, append(flags, "--headless", "--no-sandbox", "--no-zygote", "--disable-gpu", "--no-proxy-server", "--enable-logging=stderr",
		"--disable-background-networking", "--disable-component-update", "--disable-crash-reporter", "--user-data-dir="+dir+"/profile",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE "+e2e.ServerAddress, page)...)
}
