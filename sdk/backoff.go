package sdk

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/util/backoff"
	"github.com/culvert/culvert/pipe"
)

// reconnectBackoff has a low limit so that, with its jitter and a dial, a pipe is back within 3 s of its relay.
var reconnectBackoff = backoff.Exponential{First: 100 * time.Millisecond, Max: time.Second}

const (
	// A relay's clients all lose it in the same moment, and must not all return in the same moment.
	lossSpread = 200 * time.Millisecond
	// moveSpread is narrow, as a move concerns one match and its players are mid-sentence.
	moveSpread = 50 * time.Millisecond
)

// retries counts failed tries, and spaces the next. The zero value is ready.
type retries struct{ tries int }

// next is the wait after a failure, which may be nil. It is never less than the server asked for.
func (r *retries) next(failure error) time.Duration {
	step := reconnectBackoff.Step(r.tries)
	r.tries++
	return max(step/2, retryAfter(failure)) + rand.N(step)
}

// afterLoss is the wait after a channel has ended.
func (r *retries) afterLoss(cause *pipe.Error) time.Duration {
	if r.tries > 0 {
		return r.next(cause)
	}
	r.tries++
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
