package linepipe

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

// sendLines broadcasts each line without its ending.
func sendLines(ctx context.Context, p *sdk.Pipe, delivery pipe.Delivery, in io.Reader) error {
	limit := delivery.MaxSize()
	lines := bufio.NewScanner(in)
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
		if err := p.SendMessage(ctx, sdk.Message{Data: lines.Bytes(), Delivery: delivery}); err != nil {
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
