package redisstore

import (
	"context"
	"sync"
)

// queues make this broker's writers of one record take turns. Left to race, n of them would cost n² round trips.
type queues struct {
	mu      sync.Mutex
	byPlace map[place]*queue // only those in use
}

type queue struct {
	owner   *queues
	at      place
	writers int           // under owner.mu
	turn    chan struct{} // full during a turn
	failed  chan struct{} // closed once err is set
	err     error
}

// wait returns when it is the caller's turn, which the caller must end.
func (qs *queues) wait(ctx context.Context, at place) (*queue, error) {
	q := qs.join(at)
	select {
	case q.turn <- struct{}{}:
		return q, nil
	case <-q.failed:
		return nil, q.err
	case <-ctx.Done():
		q.leave()
		return nil, ctx.Err()
	}
}

func (qs *queues) join(at place) *queue {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if qs.byPlace == nil {
		qs.byPlace = map[place]*queue{}
	}
	q := qs.byPlace[at]
	if q == nil {
		q = &queue{owner: qs, at: at, turn: make(chan struct{}, 1), failed: make(chan struct{})}
		qs.byPlace[at] = q
	}
	q.writers++
	return q
}

func (q *queue) leave() {
	q.owner.mu.Lock()
	defer q.owner.mu.Unlock()
	if q.writers--; q.writers == 0 && q.err == nil {
		delete(q.owner.byPlace, q.at)
	}
}

// failOthers gives those who wait the error of this turn, so that they do not time out one after another.
// Later writers start a new queue.
func (q *queue) failOthers(err error) {
	q.owner.mu.Lock()
	defer q.owner.mu.Unlock()
	q.err = err
	close(q.failed)
	delete(q.owner.byPlace, q.at)
}

func (q *queue) end() {
	if q.err == nil {
		<-q.turn
		q.leave()
	}
}
