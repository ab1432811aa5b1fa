package requestrate

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/pipe"
)

func from(peer string) *http.Request { return &http.Request{RemoteAddr: peer} }

func TestRefusalSaysWhenToComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, client := New(Config{PerSecond: 0.25, Burst: 2}), from("192.0.2.1:5")
		if err := errors.Join(limiter.Check(client), limiter.Check(client), limiter.Check(from("192.0.2.2:5"))); err != nil {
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

func TestACrowdNeitherGrowsTheTableNorFreesAFlooder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, flooder := New(Config{PerSecond: 1, Burst: 1}), from("192.0.2.1:5")
		for i := range 3 * generationSize {
			if i%1000 == 0 && (limiter.Check(flooder) == nil) != (i == 0) {
				t.Fatalf("the flooder got the wrong answer after %d others", i)
			}
			if err := limiter.Check(from(fmt.Sprintf("10.%d.%d.%d:5", i>>16, byte(i>>8), byte(i)))); err != nil {
				t.Fatal(err)
			}
		}
		if size := len(limiter.clients.recent) + len(limiter.clients.older); size > 2*generationSize {
			t.Errorf("it remembers %d clients", size)
		}
	})
}
