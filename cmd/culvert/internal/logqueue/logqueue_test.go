package logqueue

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// device takes room bytes, once it is opened.
type device struct {
	open chan struct{}
	room int
	text strings.Builder
}

func (d *device) Write(p []byte) (int, error) {
	<-d.open
	n, _ := d.text.Write(p[:min(len(p), d.room)])
	if d.room -= n; n < len(p) {
		return n, errors.New("no space left")
	}
	return n, nil
}

func TestAStalledReaderCostsOnlyCountedLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &device{open: make(chan struct{}), room: 2 * MaxBytes}
		q := New(out)
		_, _ = q.Write([]byte("first\n"))
		synctest.Wait()
		line := []byte(strings.Repeat("x", 1023) + "\n")
		for range MaxBytes/len(line) + 7 {
			_, _ = q.Write(line)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		q.Close(ctx)
		close(out.open)
		q.Close(t.Context())
		notice, whole := strings.CutPrefix(out.text.String(), "first\n"+strings.Repeat(string(line), MaxBytes/len(line)))
		if q.Overflowed.Load() != 7 || !whole || !strings.HasSuffix(notice, " lines=7\n") {
			t.Errorf("dropped %d lines, and ended with %.200q", q.Overflowed.Load(), notice)
		}
	})
}

func TestTheLogResumesWhenADiskHasRoomAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &device{open: make(chan struct{}), room: 6}
		close(out.open)
		q := New(out)
		_, _ = q.Write([]byte("one\ntwo\nthree\n"))
		synctest.Wait()
		out.room = 1000
		_, _ = q.Write([]byte("four\n"))
		q.Close(t.Context())
		if text := out.text.String(); q.Failed.Load() != 2 || !strings.HasPrefix(text, "one\ntw\nfour\n") || !strings.HasSuffix(text, " lines=2\n") {
			t.Errorf("%d lines failed, and the log is %q", q.Failed.Load(), text)
		}
	})
}
