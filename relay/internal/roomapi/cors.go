package roomapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/culvert/culvert/internal/control/roomkey"
	"github.com/culvert/culvert/internal/util/textfile"
)

// CORS says which web pages may call the API. An empty list allows anything, and so does one that has "*".
type CORS struct {
	// AllowedOrigins are in lower case.
	AllowedOrigins []string `json:"allowedOrigins"`
	AllowedMethods []string `json:"allowedMethods"`
	AllowedHeaders []string `json:"allowedHeaders"`
	// AllowCredentials has effect only with listed origins.
	AllowCredentials bool `json:"allowCredentials"`
}

// LoadCORS reads a policy from a JSON file.
func LoadCORS(path string) (*CORS, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("read the CORS file: %w", err)
	}
	if !bytes.HasPrefix(text, []byte("{")) {
		return nil, fmt.Errorf(`the CORS file %s must be a JSON object, such as {"allowedOrigins": ["https://a.example"]}`,
			path)
	}
	var policy CORS
	if err := json.Unmarshal(text, &policy); err != nil {
		return nil, fmt.Errorf("the CORS file %s: %w", path, err)
	}
	for i, origin := range policy.AllowedOrigins {
		policy.AllowedOrigins[i] = strings.ToLower(origin)
	}
	return &policy, nil
}

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions &&
		r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != ""
}

func (c *CORS) addHeaders(header http.Header, r *http.Request) {
	switch origin := r.Header.Get("Origin"); {
	case origin == "":
		return
	case allowsAny(c.AllowedOrigins):
		header.Set("Access-Control-Allow-Origin", "*")
	case slices.Contains(c.AllowedOrigins, origin):
		header.Set("Access-Control-Allow-Origin", origin)
		if c.AllowCredentials {
			header.Set("Access-Control-Allow-Credentials", "true")
		}
		if len(c.AllowedOrigins) > 1 {
			header.Set("Vary", "Origin")
		}
	default:
		return
	}
	if isPreflight(r) {
		allow(header, "Access-Control-Allow-Methods", c.AllowedMethods, r.Header.Values("Access-Control-Request-Method"))
		asked := r.Header.Values("Access-Control-Request-Headers")
		allowed := c.AllowedHeaders
		// A host's signature goes with its token, and a file written for Blitz Relay does not name it.
		if hasName(allowed, "Authorization") && hasName(asked, roomkey.Header) && !hasName(allowed, roomkey.Header) {
			allowed = append(slices.Clip(allowed), roomkey.Header)
		}
		allow(header, "Access-Control-Allow-Headers", allowed, asked)
	}
}

// hasName reports whether comma-separated lists of headers hold a name.
func hasName(lists []string, name string) bool {
	return slices.ContainsFunc(strings.Split(strings.Join(lists, ","), ","), func(item string) bool {
		return strings.EqualFold(strings.TrimSpace(item), name)
	})
}

// allow answers "any" with an echo, because browsers do not let "*" cover Authorization.
func allow(header http.Header, name string, allowed, asked []string) {
	if allowsAny(allowed) {
		allowed = asked
	}
	if len(allowed) > 0 {
		header.Set(name, strings.Join(allowed, ","))
	}
}

func allowsAny(list []string) bool { return len(list) == 0 || slices.Contains(list, "*") }
