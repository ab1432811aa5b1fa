// Package playground puts the playground in front of a development broker, and plays game server for it.
package playground

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/web/pages"
	"github.com/culvert/culvert/internal/web/reply"
)

const (
	match       = "playground"
	ticketsPath = "/playground/tickets"
	maxBodySize = 4 << 10
)

var pipes = []string{"chat", "voice", "video", "files"}

// Playground hands tickets to its own page, with no key. So it is only for a broker on loopback.
type Playground struct {
	APIKey string
	// URLs returns those of the broker and the relay, which the page may reach.
	URLs func() []string
}

// Wrap serves the page and its tickets, and passes all else to the broker.
func (p Playground) Wrap(broker http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == ticketsPath {
			p.issue(w, r, broker)
		} else if !(pages.Page{Name: "playground", Voice: true, Connect: p.origins}).Serve(w, r) {
			broker.ServeHTTP(w, r)
		}
	})
}

func (p Playground) origins() (origins []string) {
	for _, address := range p.URLs() {
		if u, err := url.Parse(address); err == nil && u.Scheme != "quic" {
			origins = append(origins, u.Scheme+"://"+u.Host)
		}
	}
	return origins
}

// fromOwnPage refuses another site's page, which a browser marks with its origin. A site that points its own name at
// loopback has the same origin as its Host, so that must be a name that nobody can point.
func fromOwnPage(r *http.Request) bool {
	return trust.IsLoopback((&url.URL{Host: r.Host}).Hostname()) && r.Header.Get("Origin") == "http://"+r.Host
}

func (p Playground) issue(w http.ResponseWriter, r *http.Request, broker http.Handler) {
	if r.Method != http.MethodPost || !fromOwnPage(r) {
		reply.WriteRefusal(w, reply.Refuse(http.StatusForbidden, api.ErrUnauthorized,
			"only the playground's own page gets its tickets: open it at 127.0.0.1 or localhost"))
		return
	}
	var asked struct{ Player string }
	if err := json.NewDecoder(io.LimitReader(r.Body, maxBodySize)).Decode(&asked); err != nil {
		reply.WriteRefusal(w, reply.Invalid(`the body must be {"player": "NAME"}: %v`, err))
		return
	}
	request := api.TokenRequest{Match: match}
	for _, pipe := range pipes {
		request.Members = append(request.Members, api.Member{Player: asked.Player, Pipe: pipe})
	}
	body, _ := json.Marshal(request) // it holds only text
	r = r.Clone(r.Context())
	r.URL, r.Body = &url.URL{Path: "/v1/tokens"}, io.NopCloser(bytes.NewReader(body))
	r.Header.Set("Authorization", "Bearer "+p.APIKey)
	broker.ServeHTTP(w, r)
}
