package bench

import (
	"bytes"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"
)

// MinSize is the least that a message can be: its group, its speaker, its number, its time, and whether it counts.
const MinSize = 4 + 4 + 4 + 8 + 1

// pattern fills the rest. Each message takes it from another offset, so that no part of one passes for another's.
var pattern = sync.OnceValue(func() []byte {
	b := make([]byte, 1<<20+256)
	for i := range b {
		b[i] = byte(i*i>>3 + i)
	}
	return b
})

type header struct {
	group, speaker, number uint32
	sentAt                 time.Duration
	counts                 bool
}

func (h header) filler(size int) []byte { return pattern()[byte(h.number+h.speaker):][:size-MinSize] }

func (h header) write(message []byte) {
	binary.LittleEndian.PutUint32(message, h.group)
	binary.LittleEndian.PutUint32(message[4:], h.speaker)
	binary.LittleEndian.PutUint32(message[8:], h.number)
	binary.LittleEndian.PutUint64(message[12:], uint64(h.sentAt))
	if message[20] = 0; h.counts {
		message[20] = 1
	}
	copy(message[MinSize:], h.filler(len(message)))
}

func readHeader(message []byte) header {
	return header{
		group: binary.LittleEndian.Uint32(message), speaker: binary.LittleEndian.Uint32(message[4:]),
		number: binary.LittleEndian.Uint32(message[8:]), sentAt: time.Duration(binary.LittleEndian.Uint64(message[12:])),
		counts: message[20] == 1,
	}
}

type tally struct {
	due, delivered, wrong atomic.Int64
	failure               atomic.Pointer[error]
}

func (t *tally) fail(err error) { t.failure.CompareAndSwap(nil, &err) }

// Ear checks what one member hears. One goroutine at a time may use it.
type Ear struct {
	run         *Run
	group, size int
	heard       map[uint32]*recent // by speaker
}

// NewEar is for a member of a group, whose messages all have one size.
func (r *Run) NewEar(group, size int) *Ear {
	return &Ear{run: r, group: group, size: size, heard: map[uint32]*recent{}}
}

// Hear takes a message, and the member of the group that the relay says it is from.
func (e *Ear) Hear(from int, message []byte) {
	if len(message) != e.size {
		e.run.tally.wrong.Add(1)
		return
	}
	switch h := readHeader(message); {
	case int(h.group) != e.group || int(h.speaker) != from || !bytes.Equal(message[MinSize:], h.filler(e.size)) || !e.isNew(h):
		e.run.tally.wrong.Add(1)
	case h.counts:
		e.run.tally.delivered.Add(1)
		e.run.delays.add(time.Since(e.run.began) - h.sentAt)
	}
}

// recent is which of a speaker's last 64 numbers have come. An older one cannot be told from a repeat, and is taken as new.
type recent struct {
	newest uint32
	seen   uint64
}

func (e *Ear) isNew(h header) bool {
	r := e.heard[h.speaker]
	if r == nil {
		r = new(recent)
		e.heard[h.speaker] = r
	}
	if h.number > r.newest {
		r.seen, r.newest = r.seen<<(h.number-r.newest), h.number
	}
	bit := uint64(1) << (r.newest - h.number)
	defer func() { r.seen |= bit }()
	return r.seen&bit == 0
}
