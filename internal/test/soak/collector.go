package main

import (
	"bufio"
	"encoding/json"
	"os"
	"sync"
	"testing"
	"time"
)

const (
	countResumed = "transfers resumed part-way"
	countTails   = "series checked to their last message"
)

// collector reads what all players report, and hands it to the checks.
type collector struct {
	input    *os.File
	log      *journal
	checker  *checker
	progress progress
	reading  sync.WaitGroup
}

func collectRecords(t *testing.T, log *journal) *collector {
	output, input, err := os.Pipe()
	must(t, err)
	c := &collector{input: input, log: log, checker: newChecker()}
	c.reading.Go(func() {
		defer output.Close()
		lines := bufio.NewScanner(output)
		for lines.Scan() {
			var r record
			if err := json.Unmarshal(lines.Bytes(), &r); err != nil {
				log.fail("a player printed %.200q: %v", lines.Text(), err)
				continue
			}
			c.take(r)
		}
		if err := lines.Err(); err != nil {
			log.fail("read the players' records: %v", err)
		}
	})
	return c
}

func (c *collector) take(r record) {
	if err := c.checker.check(r); err != nil {
		c.log.fail("%v", err)
	}
	switch r.Kind {
	case recordMessage, recordFile:
		c.log.add(r.Route.Traffic, 1)
		c.progress.advance(time.Now(), r.Route)
		return
	case recordGap:
		c.log.add("gaps reported", 1)
	case recordResumed:
		c.log.add(countResumed, 1)
	case recordFailure:
		c.log.fail("%s: %s", r.Session, r.Text)
		return
	}
	c.log.note("%s %s %s%s %s", r.Session, r.Kind, r.From, r.Series, r.Text)
}

// close returns once the players have gone, and all their records are checked.
func (c *collector) close() {
	_ = c.input.Close()
	c.reading.Wait()
	c.log.add("messages missed in reported gaps", c.checker.excused)
	c.log.add(countTails, c.checker.tails)
}
