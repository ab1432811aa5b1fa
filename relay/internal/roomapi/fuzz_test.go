package roomapi

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// FuzzPathsAndCORS reads one text as a path, as a name in one and as a CORS file.
func FuzzPathsAndCORS(f *testing.F) {
	for _, seed := range []string{
		"/ROOMS/hosted/?x=1", "/rooms/A/clients/-1", "/rooms/A/players/a%2Fb", "/health//", "alice/camera",
		`{"allowedOrigins":["https://A.example"],"allowedMethods":["GET"],"allowCredentials":true}`,
		"\ufeff" + `{"allowedOrigins":["*"],"allowCredentials":true}`,
	} {
		f.Add(seed, "https://a.example")
	}
	file := filepath.Join(f.TempDir(), "cors.json")
	f.Fuzz(func(t *testing.T, text, origin string) {
		if u, err := url.ParseRequestURI(text); err == nil {
			checkPath(t, u.EscapedPath())
		}
		want := target{code: text, player: origin}
		const pattern = "/rooms/{code}/players/{player}"
		if got, ok := match(pattern, writePath(pattern, want)); ok != (text != "" && origin != "") || ok && got != want {
			t.Errorf("%+v is read as %+v, %t", want, got, ok)
		}
		if strings.Contains(text, "{") { // the rest would only slow the search with files
			checkCORSFile(t, file, text, origin)
		}
	})
}

func writePath(pattern string, t target) string {
	return strings.NewReplacer(
		"{code}", url.PathEscape(t.code), "{player}", url.PathEscape(t.player), "{id}", strconv.Itoa(int(t.clientID)),
	).Replace(pattern)
}

func checkPath(t *testing.T, path string) {
	matched := ""
	for _, route := range routes {
		named, ok := match(route.pattern, path)
		if !ok {
			continue
		}
		if matched != "" && matched != route.pattern {
			t.Errorf("%q is both %s and %s", path, matched, route.pattern)
		}
		matched = route.pattern
		if again, ok := match(matched, writePath(matched, named)); !ok || again != named ||
			strings.Count(strings.TrimSuffix(path, "/"), "/") != strings.Count(matched, "/") {
			t.Errorf("%q is taken for %s with %+v", path, matched, named)
		}
	}
}

func checkCORSFile(t *testing.T, file, text, origin string) {
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	policy, err := LoadCORS(file)
	if err != nil {
		return
	}
	request, header := httptest.NewRequest(http.MethodOptions, "/rooms", nil), http.Header{}
	request.Header.Set("Origin", origin)
	request.Header.Set("Access-Control-Request-Method", "PATCH")
	policy.addHeaders(header, request)
	allowed, listed := header.Get("Access-Control-Allow-Origin"), slices.Contains(policy.AllowedOrigins, origin)
	if allowed != "" && !listed && !allowsAny(policy.AllowedOrigins) ||
		header.Get("Access-Control-Allow-Credentials") != "" && (allowed == "*" || !listed || !policy.AllowCredentials) {
		t.Errorf("%q answers %q with %v", text, origin, header)
	}
}
