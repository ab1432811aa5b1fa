package processtest

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/files"
)

var sharedSize = flag.Int64("shared-size", 100_000_000, "bytes in BenchmarkFileForMany's file")

// BenchmarkFileForMany sends 100 MB to 39 members over loopback, and needs 4 GB of disk. It then does so again beside
// one more, whose connection has a tenth of the speed that they had.
func BenchmarkFileForMany(b *testing.B) {
	const members = 39
	size := *sharedSize
	for b.Loop() {
		alone, cost := sendToMany(b, size, members, 0)
		beside, _ := sendToMany(b, size, members, float64(size)/alone.Seconds()/10)
		b.ReportMetric(cost/1e6, "MB-uploaded")
		b.ReportMetric(alone.Seconds(), "s-alone")
		b.ReportMetric(beside.Seconds(), "s-beside-slow")
		if cost > 1.1*float64(size) || beside > alone*12/10 {
			b.Errorf("%.0f bytes were uploaded; it took %v alone, and %v beside a slow member", cost, alone, beside)
		}
	}
}

// sendToMany returns once all but the slow member, if there is one, have checked and saved the file.
func sendToMany(b *testing.B, size int64, members int, slowRate float64) (took time.Duration, uploaded float64) {
	r := newTransferRig(b, size)
	defer os.RemoveAll(r.dir)
	r.shell = r.shell.With("CULVERT_TRANSPORT=websocket")
	args := []string{"send", r.source}
	var receivers []*e2e.Process
	for i := range members {
		player := fmt.Sprint("player", i)
		receivers = append(receivers, r.play(player, "receive", "--once", "--dir", filepath.Join(r.dir, player)))
		args = append(args, "--to", player)
	}
	if slowRate > 0 {
		defer r.receiveSlowly("slow", slowRate)()
		args = append(args, "--to=slow")
	}
	sender, start := r.play("alice", args...), time.Now()
	defer sender.Kill()
	for _, receiver := range receivers {
		// This can take longer than a process is given to exit.
		for receiver.Stdout.String() == "" && time.Since(start) < 10*time.Minute {
			time.Sleep(20 * time.Millisecond)
		}
		receiver.ExpectSuccess()
	}
	return time.Since(start), r.relay.BytesUploaded()
}

func (r *transferRig) receiveSlowly(player string, bytesPerSecond float64) (stop func()) {
	var ticket sdk.Ticket
	r.must(json.Unmarshal([]byte(r.shell.Run(r, "token", "--match=m", "--pipe=files", "--player", player).ExpectSuccess()), &ticket))
	network := slowNetwork{transport.System, rate.NewLimiter(rate.Limit(bytesPerSecond), slowBurst)}
	client := sdk.NewClient(sdk.Config{Transports: []transport.Transport{transport.WebSocket{Network: network}}})
	p, err := client.Join(r.Context(), ticket)
	r.must(err)
	folder, err := files.OpenFolder(filepath.Join(r.dir, player))
	r.must(err)
	ctx, cancel := context.WithCancel(r.Context())
	var receiving sync.WaitGroup
	receiving.Go(func() {
		for event := range p.Events(ctx) {
			if event.Kind == sdk.EventStream {
				if _, err := folder.Receive(ctx, event.Stream, files.ReceiveOptions{}); ctx.Err() == nil {
					r.Logf("the slow member's transfer ended: %v", err)
				}
			}
		}
	})
	return func() {
		cancel()
		receiving.Wait()
		_, _ = client.Close(), folder.Close() // the sender has gone
	}
}

const slowBurst = 16 << 10

// slowNetwork limits how fast its connections are read.
type slowNetwork struct {
	transport.Network
	limiter *rate.Limiter
}

func (n slowNetwork) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := n.Network.Dial(ctx, address)
	return slowConn{conn, n.limiter}, err
}

type slowConn struct {
	net.Conn
	limiter *rate.Limiter
}

func (c slowConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p[:min(len(p), slowBurst)])
	time.Sleep(c.limiter.ReserveN(time.Now(), n).Delay())
	return n, err
}
