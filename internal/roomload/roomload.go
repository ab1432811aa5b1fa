// Package roomload plays rooms against any relay that speaks the Blitz protocol, and measures what arrives.
package roomload

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk/room"
)

const (
	// A message starts with its room's number and the time, and the rest is a known pattern.
	headerSize = 12
	// settleTime is how long the last message has to arrive.
	settleTime = time.Second
)

// Load is a number of equal rooms. In each tick every host broadcasts one message and every client sends one.
type Load struct {
	Rooms, Clients int
	TicksPerSecond int
	Size           int
	Delivery       pipe.Delivery
}

// Standard is 24,000 deliveries a second.
var Standard = Load{Rooms: 50, Clients: 8, TicksPerSecond: 30, Size: 128, Delivery: pipe.Unreliable}

// Result counts the deliveries that were due, and those that came whole to the right room.
type Result struct {
	Due, Delivered int
	P50, P99       time.Duration
}

// Players are a load's hosts and clients, connected.
type Players struct {
	load    Load
	began   time.Time
	pattern []byte
	all     []*player
}

type player struct {
	*room.Room
	number uint32 // of its room
	delays []time.Duration
}

// Connect fills the rooms. Close what it returns.
func Connect(ctx context.Context, config room.Config, load Load) (*Players, error) {
	p := &Players{load: load, began: time.Now(), pattern: bytes.Repeat([]byte{0xa5}, max(load.Size, headerSize))}
	for number := range uint32(load.Rooms) {
		host, err := room.Host(ctx, config, load.Clients)
		for member, joined := host, 0; err == nil; joined++ {
			if p.all = append(p.all, &player{Room: member, number: number}); joined == load.Clients {
				break
			}
			member, err = room.Join(ctx, config, host.Code())
		}
		if err != nil {
			return nil, errors.Join(err, p.Close())
		}
	}
	return p, nil
}

// Play sends for a number of ticks, on schedule whatever arrives, with the players spread evenly over each tick.
func (p *Players) Play(ctx context.Context, ticks int) (Result, error) {
	listening, stop := context.WithCancel(ctx)
	var listeners sync.WaitGroup
	for _, who := range p.all {
		who.delays = who.delays[:0]
		listeners.Go(func() { p.listen(listening, who) })
	}
	err := p.send(ctx, ticks)
	time.Sleep(settleTime)
	stop()
	listeners.Wait()

	var delays []time.Duration
	for _, who := range p.all {
		delays = append(delays, who.delays...)
	}
	result := Result{Due: ticks * p.load.Rooms * p.load.Clients * 2, Delivered: len(delays)}
	if slices.Sort(delays); len(delays) > 0 {
		result.P50, result.P99 = delays[len(delays)/2], delays[len(delays)*99/100]
	}
	return result, err
}

func (p *Players) send(ctx context.Context, ticks int) error {
	message, start := slices.Clone(p.pattern), time.Now()
	spacing := time.Second / time.Duration(p.load.TicksPerSecond*len(p.all))
	for n := 0; n < ticks*len(p.all) && ctx.Err() == nil; n++ {
		time.Sleep(time.Until(start.Add(time.Duration(n) * spacing)))
		who := p.all[n%len(p.all)]
		binary.LittleEndian.PutUint32(message, who.number)
		binary.LittleEndian.PutUint64(message[4:], uint64(time.Since(p.began)))
		send := who.SendToHost
		if who.IsHost() {
			send = who.Broadcast
		}
		if err := send(message, p.load.Delivery); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (p *Players) listen(ctx context.Context, who *player) {
	for event := range who.Events(ctx) {
		if m := event.Data; len(m) == len(p.pattern) && binary.LittleEndian.Uint32(m) == who.number &&
			bytes.Equal(m[headerSize:], p.pattern[headerSize:]) {
			who.delays = append(who.delays, time.Since(p.began)-time.Duration(binary.LittleEndian.Uint64(m[4:])))
		}
	}
}

// Close leaves every room.
func (p *Players) Close() (err error) {
	for _, who := range slices.Backward(p.all) {
		err = errors.Join(err, who.Close())
	}
	return err
}
