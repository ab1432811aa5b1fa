package terminal

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
	"golang.org/x/text/width"
)

const (
	redrawInterval = 100 * time.Millisecond
	lineInterval   = 10 * time.Second
)

// Board is a set of transfers, and the lines printed above them. It is safe for concurrent use.
type Board struct {
	out io.Writer
	// screen is nil unless out is a terminal.
	screen func() (columns, rows int)

	mu      sync.Mutex
	bars    []*bar
	drawn   int // rows that the bars now take
	drawnAt time.Time
}

// NewBoard returns a board that writes to out.
func NewBoard(out *os.File) *Board {
	b := &Board{out: out}
	if fd := int(out.Fd()); term.IsTerminal(fd) && os.Getenv("TERM") != "dumb" && enableEscapes(out) {
		b.screen = func() (int, int) {
			if columns, rows, err := term.GetSize(fd); err == nil && columns > 0 && rows > 0 {
				return columns, rows
			}
			return 80, 24
		}
	}
	return b
}

// Update shows how far a transfer has come. The key is any comparable value that stands for it.
func (b *Board) Update(key any, title string, done, size int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	i := slices.IndexFunc(b.bars, func(other *bar) bool { return other.key == key })
	added := i < 0
	if added {
		i, b.bars = len(b.bars), append(b.bars, &bar{key: key, title: oneLine(title)})
	}
	bar := b.bars[i]
	bar.advance(now, done, size)
	switch {
	case b.screen == nil && now.Sub(bar.printedAt) >= lineInterval:
		bar.printedAt = now
		fmt.Fprintf(b.out, "%s: %s\n", bar.title, bar.figures())
	case b.screen != nil && (added || now.Sub(b.drawnAt) >= redrawInterval):
		b.draw()
	}
}

// Remove takes a transfer off the board, if it is on it.
func (b *Board) Remove(key any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bars = slices.DeleteFunc(b.bars, func(other *bar) bool { return other.key == key })
	b.draw()
}

// Println prints a line above the bars, with control characters escaped. It may go to another file than they do.
func (b *Board) Println(to io.Writer, line string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, _ = io.WriteString(b.out, b.erase())
	fmt.Fprintln(to, oneLine(line))
	b.draw()
}

func oneLine(text string) string { return strings.ReplaceAll(Printable(text), "\t", `\t`) }

func (b *Board) erase() (escapes string) {
	if b.drawn > 0 {
		escapes = fmt.Sprintf("\r\x1b[%dA\x1b[J", b.drawn)
	}
	b.drawn = 0
	return escapes
}

func (b *Board) draw() {
	if b.screen == nil {
		return
	}
	columns, rows := b.screen()
	var frame strings.Builder
	frame.WriteString(b.erase())
	for _, bar := range b.bars[:min(len(b.bars), rows-1)] { // a row that has scrolled away cannot be erased
		frame.WriteString(bar.render(columns-1) + "\n")
		b.drawn++
	}
	b.drawnAt = time.Now()
	_, _ = io.WriteString(b.out, frame.String())
}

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
