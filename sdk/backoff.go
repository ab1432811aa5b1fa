package sdk

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/pipe"
)

const (
	firstBackoff = 100 * time.Millisecond
	// maxBackoff is low so that, with its jitter and a dial, a pipe is back within 3 s of its relay.
	maxBackoff = time.Second
	// A relay's clients all lose it in the same moment, and must not all return in the same moment.
	lossSpread = 600 * time.Millisecond
	// moveSpread is narrow, as a move concerns one match and its players are mid-sentence.
	moveSpread = 50 * time.Millisecond
)

// backoff spaces tries. The zero value is ready.
type backoff struct{ tries int }

// next is the wait after a failure, which may be nil. It is never less than the server asked for.
func (b *backoff) next(failure error) time.Duration {
	step := min(firstBackoff<<min(b.tries, 10), maxBackoff)
	b.tries++
	return max(step/2, retryAfter(failure)) + rand.N(step)
}

// afterLoss is the wait after a seat has ended.
func (b *backoff) afterLoss(cause *pipe.Error) time.Duration {
	if b.tries > 0 {
		return b.next(cause)
	}
	b.tries++
	if cause.Reason == pipe.ErrMoved {
		return cause.RetryAfter + rand.N(moveSpread)
	}
	return cause.RetryAfter + rand.N(lossSpread)
}

func retryAfter(err error) time.Duration {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal.RetryAfter
	}
	if refusal, ok := errors.AsType[*pipe.Error](err); ok {
		return refusal.RetryAfter
	}
	return 0
}
