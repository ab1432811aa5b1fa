package e2e

import (
	"io"
	"net/http"
	"regexp"
	"strconv"
)

var bytesIn = regexp.MustCompile(`(?m)^culvert_relay_bytes_total\{.*direction="in".*\} (\S+)$`)

// Metrics is the page of a server that was started with --metrics-addr.
func (p *Process) Metrics() string {
	p.t.Helper()
	request, err := http.NewRequestWithContext(p.t.Context(), http.MethodGet, p.Stdout.Field("Metrics"), nil)
	if err != nil {
		p.t.Fatal(err)
	}
	request.Close = true
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		p.t.Fatal(err)
	}
	defer reply.Body.Close()
	page, err := io.ReadAll(reply.Body)
	if err != nil {
		p.t.Fatal(err)
	}
	return string(page)
}

// BytesUploaded is how much players have sent to a relay, by its metrics.
func (p *Process) BytesUploaded() (total float64) {
	p.t.Helper()
	page := p.Metrics()
	series := bytesIn.FindAllStringSubmatch(page, -1)
	if len(series) == 0 {
		p.t.Fatalf("the metrics have no count of bytes:\n%s", page)
	}
	for _, match := range series {
		value, err := strconv.ParseFloat(match[1], 64)
		if err != nil {
			p.t.Fatal(err)
		}
		total += value
	}
	return total
}
