package brokerclient

import (
	"bytes"
	"io"
	"net/http"
)

// Local returns a client of a broker in this process, which needs no address or certificate to be reached.
func Local(broker http.Handler) *Client { return newClient("http://localhost", localTransport{broker}) }

type localTransport struct{ broker http.Handler }

func (t localTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	reply := &localReply{header: http.Header{}, status: http.StatusOK}
	t.broker.ServeHTTP(reply, request.Clone(request.Context()))
	return &http.Response{StatusCode: reply.status, Header: reply.header, Body: io.NopCloser(reply)}, nil
}

type localReply struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *localReply) Header() http.Header    { return r.header }
func (r *localReply) WriteHeader(status int) { r.status = status }
