package transport

import (
	"context"
	"io"
	"sync/atomic"
)

// lazyStream is a session's one stream. A listener's is accepted by the first Read or Write, so a peer that never
// opens it holds up nobody else.
type lazyStream struct {
	accept  func() (io.ReadWriter, error)
	claimed atomic.Bool
	settled chan struct{} // closed once the two fields below are set
	stream  io.ReadWriter
	err     error
}

func newLazyStream[S io.ReadWriter](accept func(context.Context) (S, error)) *lazyStream {
	return &lazyStream{
		accept: func() (io.ReadWriter, error) { return accept(context.Background()) }, settled: make(chan struct{}),
	}
}

// open takes the stream that a dialler has opened, and passes on the error.
func (s *lazyStream) open(stream io.ReadWriter, err error) error {
	s.claimed.Store(true)
	s.stream, s.err = stream, err
	close(s.settled)
	return err
}

func (s *lazyStream) await() error {
	if !s.claimed.Swap(true) {
		return s.open(s.accept())
	}
	<-s.settled
	return s.err
}

func (s *lazyStream) Read(p []byte) (int, error) {
	if err := s.await(); err != nil {
		return 0, err
	}
	n, err := s.stream.Read(p)
	return n, nameRefusal(err)
}

func (s *lazyStream) Write(p []byte) (int, error) {
	if err := s.await(); err != nil {
		return 0, err
	}
	return s.stream.Write(p)
}
