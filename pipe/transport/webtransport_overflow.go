package transport

import (
	"sync/atomic"

	"github.com/quic-go/quic-go/http3/qlog"
	"github.com/quic-go/quic-go/qlogwriter"
)

// sessionQueue is how many datagrams quic-go's HTTP/3 holds for a session. It discards the next without a word.
const sessionQueue = 32

// overflowWatch finds those discards by setting the arrivals in HTTP/3's trace against the session's reads.
type overflowWatch struct {
	begun  atomic.Bool
	queued atomic.Int32
	onDrop atomic.Pointer[func()]
}

func watchOf(carrier *quicConn) *overflowWatch { return carrier.session.QlogTrace().(*overflowWatch) }

// begin comes between QUIC's request for a recorder and HTTP/3's. QUIC gets none, and so traces no packets.
func (w *overflowWatch) begin() { w.begun.Store(true) }

func (w *overflowWatch) AddProducer() qlogwriter.Recorder {
	if !w.begun.Load() {
		return nil
	}
	return overflowRecorder{w}
}

func (w *overflowWatch) OnDatagramDrop(count func()) { w.onDrop.Store(&count) }

type overflowRecorder struct{ *overflowWatch }

func (r overflowRecorder) RecordEvent(event qlogwriter.Event) {
	if _, arrived := event.(qlog.DatagramParsed); !arrived {
		return
	}
	if r.queued.Load() < sessionQueue {
		r.queued.Add(1)
	} else if count := r.onDrop.Load(); count != nil {
		(*count)()
	}
}

func (overflowRecorder) Close() error { return nil }
