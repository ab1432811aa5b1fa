package bench

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/culvert/culvert/internal/util/wait"
)

// settleTime is how long the last message has to arrive.
const settleTime = 2 * time.Second

// Speaker is a member who sends.
type Speaker struct {
	Group, Member int
	// Listeners is how many should get each message.
	Listeners int
	// Send must not wait, or keep the message.
	Send func(message []byte) error

	sent uint32
}

// Play has each speaker send rate messages a second, on schedule whatever arrives, and spread evenly over each period.
func (r *Run) Play(ctx context.Context, speakers []Speaker, rate, size int) (Report, error) {
	// Players have no order, so in any fixed one a group's speakers would be closer or further apart than they are.
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(speakers), func(i, j int) { speakers[i], speakers[j] = speakers[j], speakers[i] })
	r.joined, _ = usageOf(r.PID) // measure reports a failure
	message := make([]byte, size)
	err := r.onSchedule(ctx, rate*len(speakers), func(n int, counts bool) {
		r.speak(&speakers[n%len(speakers)], message, counts)
	})
	if err != nil {
		return Report{}, err
	}
	r.settle(ctx)
	return r.finish(), nil
}

func (r *Run) speak(s *Speaker, message []byte, counts bool) {
	s.sent++
	header{uint32(s.Group), uint32(s.Member), s.sent, time.Since(r.began), counts}.write(message)
	if counts {
		r.tally.due.Add(int64(s.Listeners))
	}
	if err := s.Send(message); err != nil {
		r.tally.fail(err)
	}
}

// onSchedule makes numbered calls through the warm-up, and then measures while it makes those that count.
func (r *Run) onSchedule(ctx context.Context, perSecond int, do func(n int, counts bool)) error {
	sleep := r.sleep
	if sleep == nil {
		// Real players do not send in step. In clumps they would batch for a relay that does not.
		precise := newAlarm()
		defer precise.Close()
		sleep = precise.Sleep
	}
	start, n := time.Now(), 0
	until := func(end time.Duration, counts bool) error {
		// A generator that has fallen far behind stops on time all the same.
		for ; perSecond > 0 && ctx.Err() == nil && time.Since(start) < end+settleTime; n++ {
			due := time.Duration(float64(n) / float64(perSecond) * float64(time.Second))
			if due >= end {
				break
			}
			sleep(due - time.Since(start))
			if counts {
				r.lateness.add(time.Since(start) - due)
			}
			do(n, counts)
		}
		return wait.Sleep(ctx, end-time.Since(start))
	}
	if err := until(r.WarmUp, false); err != nil {
		return err
	}
	return r.measure(ctx, func() error { return until(r.WarmUp+r.Duration, true) })
}

// settle waits for what is still on its way.
func (r *Run) settle(ctx context.Context) {
	for began := time.Now(); r.tally.delivered.Load() < r.tally.due.Load() && time.Since(began) < settleTime; {
		if wait.Sleep(ctx, 10*time.Millisecond) != nil {
			return
		}
	}
}
