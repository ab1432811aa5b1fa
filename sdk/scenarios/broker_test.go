package scenarios_test

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk"
)

// brokerIP exists only inside the simulated network.
const brokerIP = "192.0.2.1"

func ticket(run, token string) sdk.Ticket {
	ticket := sdk.Ticket{Pipe: "game", Player: "alice", Token: token, Broker: "http://" + brokerIP}
	ticket.Relay.Run, ticket.Relay.Endpoints = run, []transport.Endpoint{{Transport: "scripted", URL: "scripted://relay"}}
	return ticket
}

// broker answers renewals as the latest "broker" step says.
type broker struct {
	player        *simnet.Host
	answer        atomic.Pointer[[]string]
	authorization atomic.Value
	lost          atomic.Value
}

func startBroker(t *testing.T) *broker {
	network := simnet.New(1)
	b := &broker{player: network.Host("192.0.2.2")}
	b.answer.Store(&[]string{"503", "unavailable"})
	listener, err := network.Host(brokerIP).Listen(brokerIP + ":80")
	if err != nil {
		t.Fatal(err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/tokens/renew", b.renew)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		_ = server.Close()
		serving.Wait()
		network.Close()
	})
	return b
}

func (b *broker) renew(w http.ResponseWriter, r *http.Request) {
	b.authorization.Store(r.Header.Get("Authorization"))
	b.lost.Store(cmp.Or(r.URL.Query().Get("lost"), "none"))
	answer := *b.answer.Load()
	var body any = ticket(answer[0], answer[1])
	if status, err := strconv.Atoi(answer[0]); err == nil {
		w.WriteHeader(status)
		body = map[string]api.Error{"error": {Code: api.Reason(answer[1]), Message: "no"}}
	}
	_ = json.NewEncoder(w).Encode(body)
}
