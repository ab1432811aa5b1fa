package redisstore

import (
	"context"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/test/redistest"
)

// resender sends each script as often as the cluster client may, and keeps only the last reply.
type resender struct{ between func() }

func (resender) DialHook(next redis.DialHook) redis.DialHook { return next }

func (resender) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (r resender) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		for lost := 0; lost < 3 && command.Name() == "evalsha"; lost++ {
			_ = next(ctx, command)
			r.between()
		}
		return next(ctx, command)
	}
}

func TestAWriteSentFourTimesCountsOnce(t *testing.T) {
	t.Parallel()
	url := redistest.StartCluster(t, redistest.Options{}).URL()
	s, other := open(t, url), open(t, url)
	expectRecovery(t, other) // loads the script
	before := must(s.Match(t.Context(), "app", "m")).LastGrant
	s.(*redisStore).client.redis.AddHook(resender{func() { must(other.UpdateMatch(t.Context(), "app", "m", countUp)) }})
	if match, err := s.UpdateMatch(t.Context(), "app", "m", countUp); err != nil || match.LastGrant != before+1 {
		t.Errorf("got %d, %v; want the result of the first sending, %d", match.LastGrant, err, before+1)
	}
	expectCount(t, other, before+4)
}

func TestAReplicaIsNotMistakenForAMaster(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	s := open(t, server.URL())
	host, port, _ := net.SplitHostPort(redistest.Start(t, redistest.Options{}).Address())
	expectAgeToRestart(t, s, func() {
		must(server.Client().Do(t.Context(), "replicaof", host, port).Result())
		expectWritesToFail(t, s)
		if _, err := s.Age(t.Context()); err == nil {
			t.Error("a replica has an age, so its broker would seem healthy")
		}
		must(server.Client().Do(t.Context(), "replicaof", "no", "one").Result())
	})
}

// slotMove takes one hash slot to another master, step by step.
type slotMove struct {
	ctx      context.Context
	slot     int64
	from, to *redistest.Server
}

func beginMove(ctx context.Context, cluster *redistest.Cluster, key string) slotMove {
	m := slotMove{ctx: ctx}
	for _, master := range cluster.Masters {
		if master.Client().Exists(ctx, key).Val() == 1 {
			m.from = master
		} else {
			m.to = master
		}
	}
	m.slot = must(m.from.Client().ClusterKeySlot(ctx, key).Result())
	m.setSlot(m.to, "importing", m.from)
	m.setSlot(m.from, "migrating", m.to)
	return m
}

func (m slotMove) setSlot(on *redistest.Server, state string, other *redistest.Server) {
	id := must(other.Client().ClusterMyID(m.ctx).Result())
	must(on.Client().Do(m.ctx, "cluster", "setslot", m.slot, state, id).Result())
}

func (m slotMove) carry(key string) {
	host, port, _ := net.SplitHostPort(m.to.Address())
	must(m.from.Client().Migrate(m.ctx, host, port, key, 0, patience).Result())
}

func (m slotMove) carryAll() {
	for _, key := range must(m.from.Client().ClusterGetKeysInSlot(m.ctx, int(m.slot), 100).Result()) {
		m.carry(key)
	}
}

func (m slotMove) finish() {
	m.setSlot(m.to, "node", m.to)
	m.setSlot(m.from, "node", m.to)
}

func TestAMovedSlotKeepsItsRecords(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, redistest.Options{})
	s, ctx := open(t, cluster.URL()), t.Context()
	must(s.UpdateMatch(ctx, "app", "m", countUp))
	expectAgeToRestart(t, s, func() {
		move := beginMove(ctx, cluster, newLayout("culvert").match("app", "m").key())
		expectWritesToFail(t, s) // a write's receipt is on neither master, and a script needs all its keys on one
		move.carryAll()
		expectWritesToFail(t, s)
		move.finish()
	})
	expectRecovery(t, s)
	expectCount(t, s, 2)
}

func TestAnIndexThatMovesAheadOfItsRecordsKeepsThem(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, redistest.Options{})
	s, ctx := open(t, cluster.URL()), t.Context()
	must(s.UpdateRelay(ctx, "a", func(relay store.Relay) store.Relay {
		relay.ID, relay.Run, relay.Expires = "a", "a1", time.Now().Add(time.Hour)
		return relay
	}))
	index := newLayout("culvert").relays.key(allRelays)
	move := beginMove(ctx, cluster, index)
	for _, master := range cluster.Masters {
		must(pageScript.Load(ctx, master.Client()).Result())
	}
	move.carry(index)
	if relays, err := s.Relays(ctx, "", 10); err == nil && len(relays) != 1 {
		t.Errorf("listed %v during the move", relays)
	}
	move.carryAll()
	move.finish()
	if relays, err := s.Relays(ctx, "", 10); err != nil || len(relays) != 1 {
		t.Errorf("listed %v, %v after the move", relays, err)
	}
}

// muffle proxies a server. Once the flag is set, it passes no more replies, like a frozen process.
func muffle(t *testing.T, server string) (address string, muffled *atomic.Bool) {
	listener, muffled := must(net.Listen("tcp", "127.0.0.1:0")), new(atomic.Bool)
	var workers sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		workers.Wait()
	})
	workers.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			upstream := must(net.Dial("tcp", server))
			workers.Go(func() {
				defer upstream.Close()
				_, _ = io.Copy(upstream, client)
			})
			workers.Go(func() {
				defer client.Close()
				_, _ = io.Copy(writerFunc(func(reply []byte) {
					if !muffled.Load() {
						_, _ = client.Write(reply)
					}
				}), upstream)
			})
		}
	})
	return listener.Addr().String(), muffled
}

func TestAFailoverIsFollowedPastAFrozenSentinel(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t, redistest.Options{})
	address := must(url.Parse(sentinel.URL()))
	first, firstFrozen := muffle(t, address.Host)
	second, secondFrozen := muffle(t, address.Host)
	s := openAsBroker(t, "redis+sentinel://"+first+","+second+address.Path)
	secondFrozen.Store(true) // so that the client settles on the first
	expectRecovery(t, s)
	firstFrozen.Store(true)
	secondFrozen.Store(false)
	sentinel.Failover()
	expectRecovery(t, s)
}

func TestAnUnknownMasterIsNamedAsTheFault(t *testing.T) {
	t.Parallel()
	s := open(t, redistest.StartSentinel(t, redistest.Options{}).URL()+"-misspelt")
	eventually(t, "an error about the master's name", func() bool {
		_, err := s.Age(t.Context())
		return err != nil && strings.Contains(err.Error(), "check the master's name")
	})
}

func expectWritesToFail(t *testing.T, s store.Store) {
	t.Helper()
	if _, err := s.UpdateMatch(t.Context(), "app", "m", countUp); err == nil {
		t.Error("a write succeeded")
	}
}
