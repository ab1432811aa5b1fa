package main

import (
	"fmt"
	"slices"
)

// checker holds numbered messages to the reliable promise. A gap, join or leave that the receiver's SDK reported
// excuses one run of missing numbers. Nothing excuses a double, or a change of order.
type checker struct {
	sessions map[string]map[string]*sender // by session, and then by sender
	flushed  map[string]uint64             // by series: its last number
	endings  map[string][]ending           // by series, until it is flushed

	excused uint64 // messages missed after their series had begun to arrive
	tails   uint64 // endings compared with their sender's last number
}

// sender is what one session has had from one sender.
type sender struct {
	series   string // of the latest message
	excused  bool
	received map[string]*position // by series
}

type position struct {
	last    uint64
	skipped []span
}

type span struct{ first, last uint64 }

// ending is how far a session had got when the sender left.
type ending struct {
	session string
	last    uint64
}

func newChecker() *checker {
	return &checker{sessions: map[string]map[string]*sender{}, flushed: map[string]uint64{}, endings: map[string][]ending{}}
}

func (c *checker) check(r record) error {
	switch r.Kind {
	case recordMessage:
		return c.checkMessage(r)
	case recordGap, recordTurnover:
		c.sender(r).excused = true
	case recordFarewell:
		s := c.sender(r)
		if !s.excused && s.series != "" {
			c.endings[s.series] = append(c.endings[s.series], ending{r.Session, s.received[s.series].last})
		}
		s.excused = true
		return c.checkTail(s.series)
	case recordFlushed:
		c.flushed[r.Series] = r.Number
		return c.checkTail(r.Series)
	}
	return nil
}

func (c *checker) sender(r record) *sender {
	if c.sessions[r.Session] == nil {
		c.sessions[r.Session] = map[string]*sender{}
	}
	if c.sessions[r.Session][r.From] == nil {
		c.sessions[r.Session][r.From] = &sender{received: map[string]*position{}}
	}
	return c.sessions[r.Session][r.From]
}

func (c *checker) checkMessage(r record) error {
	s := c.sender(r)
	excused, replaced := s.excused, s.series != "" && s.series != r.Series
	s.series, s.excused = r.Series, false
	if s.received[r.Series] == nil {
		s.received[r.Series] = new(position)
	}
	at := s.received[r.Series]
	last := at.last
	at.last = max(last, r.Number)

	switch {
	case slices.ContainsFunc(at.skipped, func(s span) bool { return s.first <= r.Number && r.Number <= s.last }):
		return fmt.Errorf("reordered: %s got %d of %s after %d", r.Session, r.Number, r.Series, last)
	case r.Number <= last:
		return fmt.Errorf("doubled: %s got %d of %s again", r.Session, r.Number, r.Series)
	case r.Number > last+1:
		at.skipped = append(at.skipped, span{last + 1, r.Number - 1})
		if !excused {
			return fmt.Errorf("lost: %s got %d of %s after %d, with no gap reported", r.Session, r.Number, r.Series, last)
		}
		if last > 0 {
			c.excused += r.Number - last - 1
		}
	case replaced && !excused:
		return fmt.Errorf("unreported: %s got %s, and was not told that its sender had rejoined", r.Session, r.Series)
	}
	return nil
}

// checkTail finds a loss that no later message can show. The two ends report in either order.
func (c *checker) checkTail(series string) (err error) {
	last, flushed := c.flushed[series]
	if !flushed {
		return nil
	}
	for _, end := range c.endings[series] {
		c.tails++
		if end.last != last {
			err = fmt.Errorf("lost: %s got %s up to %d, but its sender left in good order after %d", end.session, series, end.last, last)
		}
	}
	delete(c.endings, series)
	return err
}
