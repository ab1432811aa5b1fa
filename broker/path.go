package broker

import (
	"net/http"
	"net/url"

	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/pipe"
)

// routeEscaped routes a request by its path as it was sent. The mux would take a segment that is one escaped slash for
// the path's end, and "/" is a valid name.
func routeEscaped(mux *http.ServeMux, w http.ResponseWriter, r *http.Request) {
	escaped := *r
	escaped.URL = &url.URL{Path: r.URL.EscapedPath(), RawQuery: r.URL.RawQuery}
	mux.ServeHTTP(w, &escaped)
	r.Pattern = escaped.Pattern // for the metrics
}

// pathName is the name in one of a route's wildcards.
func pathName(r *http.Request, wildcard string) string {
	name, _ := url.PathUnescape(r.PathValue(wildcard)) // an escaped path is well formed
	return name
}

// checkedName is pathName for a name that must be valid.
func checkedName(r *http.Request, wildcard string) (string, error) {
	name := pathName(r, wildcard)
	if err := pipe.CheckName(name); err != nil {
		return "", reply.Invalid("the %s in the path %v", wildcard, err)
	}
	return name, nil
}
