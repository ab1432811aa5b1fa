package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/culvert/culvert/sdk/gameserver"
)

// Tickets is requests to a broker, each for a new match. Nobody joins, so it forgets them after ten minutes.
type Tickets struct {
	Deployment
	// Members is the tickets in each request.
	Members int
	// Rate is requests a second. Zero is as many as are answered.
	Rate int
	// Connections is how many requests may wait at once.
	Connections int
}

var errAllWaiting = errors.New("a request was due while every connection was waiting for an answer")

// Run asks for the time allowed.
func (l Tickets) Run(ctx context.Context, r *Run) (_ Report, err error) {
	type job struct {
		n      int
		counts bool
		dueAt  time.Time
	}
	name, jobs := "bench-"+rand.Text()[:8], make(chan job, (l.Rate+9)/10) // a moment's worth rides out a pause
	var asking sync.WaitGroup
	for range l.Connections {
		asking.Go(func() {
			for j := range jobs {
				l.ask(ctx, r, fmt.Sprint(name, "-", j.n), j.counts, j.dueAt)
			}
		})
	}
	if l.Rate > 0 {
		err = r.onSchedule(ctx, l.Rate, func(n int, counts bool) {
			select {
			case jobs <- job{n, counts, time.Now()}:
			default:
				r.tally.fail(errAllWaiting)
			}
			if counts {
				r.tally.due.Add(int64(l.Members))
			}
		})
	} else {
		n := 0
		flood := func(d time.Duration, counts bool) error {
			for began := time.Now(); time.Since(began) < d && ctx.Err() == nil; n++ {
				if jobs <- (job{n: n, counts: counts}); counts {
					r.tally.due.Add(int64(l.Members))
				}
			}
			return nil
		}
		err = errors.Join(flood(r.WarmUp, false), r.measure(ctx, func() error { return flood(r.Duration, true) }))
	}
	close(jobs)
	asking.Wait()
	return r.finish(), err
}

// ask times a request from when it was due, if it had a time.
func (l Tickets) ask(ctx context.Context, r *Run, match string, counts bool, dueAt time.Time) {
	request := gameserver.Request{Match: match, Region: l.Region, TTLSeconds: 1}
	for member := range l.Members {
		request.Members = append(request.Members, gameserver.Member{Player: strconv.Itoa(member), Pipe: "bench"})
	}
	if dueAt.IsZero() {
		dueAt = time.Now()
	}
	tickets, err := l.Game.Tickets(ctx, request)
	if err != nil {
		r.tally.fail(err)
		return
	}
	for i, ticket := range tickets {
		if ticket.Match != match || ticket.Player != strconv.Itoa(i) || ticket.Token == "" {
			r.tally.wrong.Add(1)
		} else if counts {
			r.tally.delivered.Add(1)
		}
	}
	if counts {
		r.delays.add(time.Since(dueAt))
	}
}
