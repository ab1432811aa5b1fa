package roomapi

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "cors.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestCORS(t *testing.T) {
	const page, asked = "https://a.example", "authorization, content-type"
	for _, test := range []struct{ file, origin, credentials, vary, methods, headers string }{
		{"", "*", "", "", "PATCH", asked},
		{"\xff\xfe{\x00}\x00", "*", "", "", "PATCH", asked}, // UTF-16
		{"\ufeff{\r\n\"allowedOrigins\":[],\"allowedMethods\":null,\"other\":1}", "*", "", "", "PATCH", asked},
		{`{"allowedOrigins":["https://a.example","*"],"allowCredentials":true}`, "*", "", "", "PATCH", asked},
		{`{"ALLOWEDORIGINS":["HTTPS://A.example"],"AllowCredentials":true}`, page, "true", "", "PATCH", asked},
		{`{"allowedOrigins":["https://b.example","https://a.example"]}`, page, "", "Origin", "PATCH", asked},
		{`{"allowedMethods":["GET","POST"],"allowedHeaders":["A","B"]}`, "*", "", "", "GET,POST", "A,B"},
		{`{"allowedMethods":["*"],"allowedHeaders":["*"]}`, "*", "", "", "PATCH", asked},
		{`{"allowedOrigins":["https://a.example/"],"allowCredentials":true}`, "", "", "", "", ""},
	} {
		var config Config
		if test.file != "" {
			var err error
			if config.CORS, err = LoadCORS(save(t, test.file)); err != nil {
				t.Fatal(err)
			}
		}
		g := newRig(t, config)
		preflight := g.call("", "OPTIONS /anywhere", "",
			"Origin", page, "Access-Control-Request-Method", "PATCH", "Access-Control-Request-Headers", asked).
			expect(204).expectHeader("Access-Control-Max-Age", "").
			expectHeader("Access-Control-Allow-Methods", test.methods).
			expectHeader("Access-Control-Allow-Headers", test.headers)
		for _, got := range []answer{
			preflight,
			g.call("", "GET /health", "", "Origin", page).expect(200),
			g.call("", "GET /rooms", "", "Origin", page).expect(401),
			g.call("", "GET /anywhere", "", "Origin", page).expect(404),
			g.call("", "OPTIONS /rooms", "", "Origin", page).expect(405).expectHeader("Access-Control-Allow-Methods", ""),
		} {
			got.expectHeader("Access-Control-Allow-Origin", test.origin).
				expectHeader("Access-Control-Allow-Credentials", test.credentials).expectHeader("Vary", test.vary)
		}
		g.call("", "OPTIONS /rooms", "", "Access-Control-Request-Method", "GET").
			expect(405).expectHeader("Access-Control-Allow-Origin", "")
	}
}

func TestBadCORSFilesAreNamed(t *testing.T) {
	paths := []string{filepath.Join(t.TempDir(), "missing"), t.TempDir()}
	for _, text := range []string{"", "null", "[]", "{", `{"allowedOrigins":"*"}`, `{"allowCredentials":"true"}`} {
		paths = append(paths, save(t, text))
	}
	for _, path := range paths {
		if _, err := LoadCORS(path); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want an error that names it", path, err)
		}
	}
}

func TestAPageThatMaySendATokenMaySignToo(t *testing.T) {
	for _, test := range []struct{ listed, asked, want string }{
		{"Authorization,Content-Type", "authorization,content-type, culvert-signature", "Authorization,Content-Type,Culvert-Signature"},
		{"authorization", "culvert-signature", "authorization,Culvert-Signature"},
		{"Authorization,culvert-signature", "culvert-signature", "Authorization,culvert-signature"},
		{"Authorization", "authorization", "Authorization"},
		{"Content-Type", "authorization,culvert-signature", "Content-Type"},
	} {
		g := newRig(t, Config{CORS: &CORS{AllowedHeaders: strings.Split(test.listed, ",")}})
		g.call("", "OPTIONS /rooms/ABCDEFGH/tickets", "",
			"Origin", "https://a.example", "Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", test.asked).
			expect(204).expectHeader("Access-Control-Allow-Headers", test.want)
	}
}
