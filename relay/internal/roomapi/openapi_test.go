package roomapi

import (
	"testing"

	"github.com/culvert/culvert/internal/test/openapitest"
)

func TestOpenAPIHasEveryRoute(t *testing.T) {
	var served []string
	for _, route := range routes {
		served = append(served, route.method+" "+route.pattern)
	}
	openapitest.Load(t, openapitest.Rooms).ExpectRoutes(served)
}
