package transport_test

import (
	"testing"

	"github.com/culvert/culvert/internal/test/testtransport"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/pipe/transport/transporttest"
)

func TestConformance(t *testing.T) {
	for _, tr := range []transport.Transport{
		transport.QUIC{}, transport.QUIC{AnswerProbes: true}, transport.WebTransport{}, transport.WebSocket{}, testtransport.Transport{},
	} {
		t.Run(tr.Name(), func(t *testing.T) { transporttest.Run(t, tr) })
	}
}
