package broker

import (
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/limit"
	"github.com/culvert/culvert/pipe"
)

func requestFrom(peer string) *http.Request { return &http.Request{RemoteAddr: peer} }

func TestRefusalSaysWhenToComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, client := &addressLimit{clients: limit.NewBuckets[netip.Prefix](0.25, 2)}, requestFrom("192.0.2.1:5")
		if err := errors.Join(limiter.Check(client), limiter.Check(client), limiter.Check(requestFrom("192.0.2.2:5"))); err != nil {
			t.Fatal(err)
		}
		refusal, ok := errors.AsType[*api.Error](limiter.Check(client))
		if !ok || refusal.Status != 429 || refusal.Code != pipe.ErrRateLimited || refusal.RetryAfter != 4*time.Second ||
			!strings.Contains(refusal.Message, "0.25 requests a second") {
			t.Fatalf("got %#v", refusal)
		}
		time.Sleep(refusal.RetryAfter)
		if err := limiter.Check(client); err != nil {
			t.Error(err)
		}
	})
}
