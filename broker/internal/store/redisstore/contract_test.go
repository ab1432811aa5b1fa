package redisstore

import (
	"testing"
	"time"

	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/broker/internal/store/storetest"
	"github.com/culvert/culvert/internal/test/redistest"
)

var secured = redistest.Options{Password: "p@ss/w?rd:%", TLS: true}

// deployments start Redis in each of its forms, and return its URL and masters.
var deployments = map[string]func(*testing.T, redistest.Options) (string, []*redistest.Server){
	"single": func(t *testing.T, options redistest.Options) (string, []*redistest.Server) {
		server := redistest.Start(t, options)
		return server.URL(), []*redistest.Server{server}
	},
	"sentinel": func(t *testing.T, options redistest.Options) (string, []*redistest.Server) {
		sentinel := redistest.StartSentinel(t, options)
		return sentinel.URL(), []*redistest.Server{sentinel.Master}
	},
	"cluster": func(t *testing.T, options redistest.Options) (string, []*redistest.Server) {
		cluster := redistest.StartCluster(t, options)
		return cluster.URL(), cluster.Masters
	},
}

func TestRedisMeetsTheContract(t *testing.T) {
	for form, start := range deployments {
		for security, options := range map[string]redistest.Options{"open": {}, "secured": secured} {
			t.Run(form+"/"+security, func(t *testing.T) {
				t.Parallel()
				url, masters := start(t, options)
				for name, check := range storetest.Contract {
					t.Run(name, func(t *testing.T) { check(t, open(t, url)) })
					for _, master := range masters {
						expectEveryKeyToExpire(t, master)
						master.Flush()
					}
				}
			})
		}
	}
}

func expectEveryKeyToExpire(t *testing.T, server *redistest.Server) {
	t.Helper()
	const never = time.Duration(-1)
	for _, key := range must(server.Client().Keys(t.Context(), "*").Result()) {
		if must(server.Client().PTTL(t.Context(), key).Result()) == never {
			t.Errorf("%s never expires", key)
		}
	}
}

// open waits longer for Redis than a broker would: on a busy machine, a new store's TLS handshakes with Sentinel and
// the master can take more than callTimeout.
func open(t *testing.T, url string) store.Store {
	t.Helper()
	s := must(openWithTimeout(Config{URL: url}, patience))
	t.Cleanup(func() { s.Close() })
	return s
}

// openAsBroker is for tests of a Redis that does not answer.
func openAsBroker(t *testing.T, url string) store.Store {
	t.Helper()
	s := must(Open(Config{URL: url}))
	t.Cleanup(func() { s.Close() })
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
