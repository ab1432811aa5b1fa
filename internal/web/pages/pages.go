// Package pages serves the console and the playground. Their source is in web/, and "npm run build" makes built/.
package pages

import (
	"embed"
	"net/http"
	"path"
	"strings"
)

//go:embed built
var built embed.FS

// policy lets a page run only its own files. Trusted Types make the browser refuse to parse any string as markup.
const policy = "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; " +
	"form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; connect-src 'self'"

// The system's own table differs between machines, and a script of the wrong type does not run.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8",
	".svg": "image/svg+xml",
}

// Page is one page and its files. It is served at / and at /Name, and its files under /Name/.
type Page struct {
	Name string
	// Voice lets it run scripts from blobs, as culvert/voice does.
	Voice bool
	// Connect, if set, lists the other origins that it may reach.
	Connect func() []string
}

// Serve answers a request for the page or one of its files, and reports whether it was one.
func (p Page) Serve(w http.ResponseWriter, r *http.Request) bool {
	file, inFolder := strings.CutPrefix(r.URL.Path, "/"+p.Name+"/")
	if inFolder && (file == "" || file == "index.html") { // from there its relative links would miss
		w.Header().Set("Location", "../"+p.Name) // http.Redirect would make it absolute, and lose a proxy's prefix
		w.WriteHeader(http.StatusFound)
		return true
	}
	if r.URL.Path == "/" || r.URL.Path == "/"+p.Name {
		file = "index.html"
	} else if !inFolder {
		return false
	}
	content, err := built.ReadFile("built/" + p.Name + "/" + file)
	if err != nil || r.Method != http.MethodGet && r.Method != http.MethodHead {
		return false
	}
	scripts := "script-src 'self';"
	if p.Voice {
		scripts = "script-src 'self' blob:;"
	}
	header, sources := w.Header(), []string{scripts, policy}
	if p.Connect != nil {
		sources = append(sources, p.Connect()...)
	}
	header.Set("Content-Type", contentTypes[path.Ext(file)])
	header.Set("Content-Security-Policy", strings.Join(sources, " "))
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-cache")
	_, _ = w.Write(content) // the client has gone
	return true
}
