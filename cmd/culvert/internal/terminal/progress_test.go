package terminal

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestPlainLinesAreInfrequent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		board := &Board{out: &out}
		for second := range int64(15) {
			board.Update(1, "map\x1b[2J", (50+second)<<20, 100<<20)
			time.Sleep(time.Second)
		}
		want := "map\\x1b[2J: 50% of 100.0 MiB\nmap\\x1b[2J: 60% of 100.0 MiB, 1.0 MiB/s, 40s left\n"
		if out.String() != want {
			t.Errorf("got %q", out.String())
		}
	})
}

func TestLinesGoAboveTheBars(t *testing.T) {
	var out strings.Builder
	board := &Board{out: &out, screen: func() (int, int) { return 62, 24 }}
	board.Update(1, "map", 5, 10)
	board.Println(&out, "two\nlines")
	board.Remove(1)
	const bar, erase = "map [=====     ] 50% of 10 B\n", "\r\x1b[1A\x1b[J"
	if out.String() != bar+erase+"two\\nlines\n"+bar+erase {
		t.Errorf("got %q", out.String())
	}
}

func TestBarsNeverWrap(t *testing.T) {
	b := bar{title: strings.Repeat("地図x", 50), done: 1 << 30, size: 1 << 50, recentBytes: 1000, recentSeconds: 1}
	for columns := 1; columns < 200; columns++ {
		if line := b.render(columns); columnsOf(line) > columns {
			t.Errorf("%q is wider than %d", line, columns)
		}
	}
}

func TestSizeAsAFlag(t *testing.T) {
	for text, want := range map[string]Size{
		"12": 12, "500MB": 500e6, "2k": 2000, "1.5 GiB": 3 << 29, "": 0, "-1": 0, "0.5": 0, "1XB": 0, "99999999TB": 0,
	} {
		var got Size
		if err := got.Set(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q gave %d and %v", text, got, err)
		}
	}
}
