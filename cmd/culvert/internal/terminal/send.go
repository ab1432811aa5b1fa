package terminal

import (
	"bufio"
	"context"
	"errors"
	"fmt"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

// sendLines broadcasts each line without its ending. A muted member's lines are discarded, as its voice would be.
func sendLines(ctx context.Context, p printer, delivery pipe.Delivery) error {
	limit := delivery.MaxSize()
	lines := bufio.NewScanner(p.In)
	lines.Buffer(nil, limit+len("\r\n"))
	number := 1
	tooLong := func() error {
		return pipe.ErrTooLarge.Errorf("line %d is over %d bytes, the limit of %v messages: split it",
			number, limit, delivery)
	}
	for ; lines.Scan(); number++ {
		if len(lines.Bytes()) > limit {
			return tooLong()
		}
		err := p.pipe.SendMessage(ctx, sdk.Message{Data: lines.Bytes(), Delivery: delivery})
		if errors.Is(err, pipe.ErrNotPermitted) {
			p.note("muted: line %d was not sent", number)
		} else if err != nil {
			return fmt.Errorf("send line %d: %w", number, err)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return tooLong()
	case err != nil:
		return fmt.Errorf("read standard input: %w", err)
	}
	return nil
}
