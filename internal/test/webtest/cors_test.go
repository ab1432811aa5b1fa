package webtest

import (
	"net/http"
	"strings"
	"testing"
)

func TestOnlyPlayersRoutesSendCORSHeaders(t *testing.T) {
	t.Parallel()
	dev := startDev(t)
	probe := "http" + strings.TrimPrefix(strings.Fields(dev.Stdout.Field("Relay"))[1], "ws")
	for route, open := range map[string]bool{
		"POST /v1/tokens/renew": true, "GET /v1/regions": true, "POST /v1/regions/best": true, "GET /v1/rooms/ABCDEFGH": true,
		"GET " + strings.Replace(probe, "pipes", "probe", 1): true,

		"POST /v1/tokens": false, "GET /v1/matches/m": false, "DELETE /v1/matches/m/players/p": false, "GET /v1/rooms": false,
		"GET /v1/relays": false, "POST /v1/relays/heartbeat": false,
	} {
		method, url, _ := strings.Cut(route, " ")
		methods := []string{method}
		if strings.HasPrefix(url, "/") {
			url, methods = dev.url+url, append(methods, http.MethodOptions)
		}
		for _, method := range methods {
			request, err := http.NewRequest(method, url, nil)
			must(t, err)
			request.Header.Set("Origin", "https://game.test")
			reply, err := http.DefaultClient.Do(request)
			must(t, err)
			must(t, reply.Body.Close())
			if got := reply.Header.Get("Access-Control-Allow-Origin"); (got == "*") != open {
				t.Errorf("%s %s allows the origin %q", method, url, got)
			}
		}
	}
}
