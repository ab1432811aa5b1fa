package broker

import (
	"testing"

	"github.com/culvert/culvert/internal/test/openapitest"
)

func TestOpenAPIHasEveryRoute(t *testing.T) {
	var served []string
	for pattern, methods := range newHarness(t, testConfig(t)).broker.routeTable() {
		for method := range methods {
			served = append(served, method+" "+pattern)
		}
	}
	openapitest.Load(t, openapitest.Broker).ExpectRoutes(served)
}
