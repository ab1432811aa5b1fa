package terminal

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/text/width"
)

const (
	// rateWindow is roughly how far back the rate looks.
	rateWindow = 3 * time.Second
	// figuresWidth fits the usual figures, so that the bar keeps its length as they change.
	figuresWidth = 44
	minBarWidth  = 10
)

type bar struct {
	key                  any
	title                string
	done, size           int64
	updatedAt, printedAt time.Time
	// The recent past, which fades as it grows beyond rateWindow.
	recentBytes, recentSeconds float64
}

func (b *bar) advance(now time.Time, done, size int64) {
	if b.updatedAt.IsZero() || done < b.done {
		b.recentBytes, b.recentSeconds = 0, 0
	} else {
		elapsed := now.Sub(b.updatedAt).Seconds()
		keep := max(0, 1-elapsed/rateWindow.Seconds())
		b.recentBytes = b.recentBytes*keep + float64(done-b.done)
		b.recentSeconds = b.recentSeconds*keep + elapsed
	}
	b.done, b.size, b.updatedAt = done, size, now
}

func (b *bar) share() float64 {
	if b.size == 0 {
		return 1
	}
	return float64(b.done) / float64(b.size)
}

func (b *bar) figures() string {
	text := fmt.Sprintf("%d%% of %v", int(100*b.share()), Size(b.size))
	if b.recentSeconds == 0 || b.recentBytes < b.recentSeconds {
		return text
	}
	rate := b.recentBytes / b.recentSeconds
	left := min(float64(b.size-b.done)/rate, (1000 * time.Hour).Seconds())
	return fmt.Sprintf("%s, %v/s, %v left", text, Size(rate), time.Duration(left+0.5)*time.Second)
}

// render never takes more than the columns, as a line that wraps would not be erased.
func (b *bar) render(columns int) string {
	room := columns - figuresWidth
	title := fit(b.title, max(room/2, room-40, 12))
	length := room - columnsOf(title) - len(" [] ")
	if length < minBarWidth {
		return fit(title+" "+b.figures(), columns)
	}
	filled := int(b.share() * float64(length))
	return fit(fmt.Sprintf("%s [%s%s] %s",
		title, strings.Repeat("=", filled), strings.Repeat(" ", length-filled), b.figures()), columns)
}

func fit(text string, columns int) string {
	if columnsOf(text) <= columns {
		return text
	}
	used := 0
	for i, r := range text {
		if used += columnsOf(string(r)); used >= columns {
			return text[:i] + "…"
		}
	}
	return text
}

func columnsOf(text string) (columns int) {
	for _, r := range text {
		columns++
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			columns++
		}
	}
	return columns
}
