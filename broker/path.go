package broker

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// The mux takes a segment that is one escaped slash for the path's end, and "/" is a valid name. So on the way
// through the mux it trades places with NUL, which is not.
func swapSlash(segment string) string {
	switch segment {
	case "/":
		return "\x00"
	case "\x00":
		return "/"
	}
	return segment
}

func hideLoneSlashes(r *http.Request) {
	segments := strings.Split(r.URL.EscapedPath(), "/")
	names := slices.Clone(segments)
	for i, segment := range segments {
		name, _ := url.PathUnescape(segment) // an escaped path is well formed
		names[i] = swapSlash(name)
		segments[i] = url.PathEscape(names[i])
	}
	r.URL.Path, r.URL.RawPath = strings.Join(names, "/"), strings.Join(segments, "/")
}

// pathName is the name in one of a route's wildcards.
func pathName(r *http.Request, wildcard string) string { return swapSlash(r.PathValue(wildcard)) }
