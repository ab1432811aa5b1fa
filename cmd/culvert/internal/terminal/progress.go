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
