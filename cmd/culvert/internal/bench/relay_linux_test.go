package bench

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/testneed"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

// BenchmarkRelay gives the figures for pipes in docs/performance.md. The server runs on core 0, so pin this to another.
// The rows for NATS need nats-server on the PATH.
func BenchmarkRelay(b *testing.B) {
	if err := e2e.Build(b.TempDir()); err != nil {
		b.Fatal(err)
	}
	certificate := newCertificate(b)
	quic, webSocket := []transport.Transport{transport.QUIC{}}, []transport.Transport{transport.WebSocket{}}
	paths := map[string]sdk.Config{
		"quic+sealed": {}, "websocket+sealed": {Transports: webSocket},
		"quic": {Transports: quic, NoSealedDatagrams: true}, "websocket": {Transports: webSocket, NoSealedDatagrams: true},
	}
	all := slices.Sorted(maps.Keys(paths))
	for _, test := range []struct {
		name                     string
		pipes, members, speakers int
		warmUp, duration         time.Duration
		paths                    []string
	}{
		{"voice-100", 10, 10, 3, 2 * time.Second, 5 * time.Second, append(all, "nats")},
		{"voice-50", 5, 10, 3, 2 * time.Second, 5 * time.Second, []string{"quic+sealed"}},
		{"voice-500", 50, 10, 3, 2 * time.Second, 5 * time.Second, []string{"quic+sealed"}},
		{"idle-2000", 200, 10, 0, 10 * time.Second, 15 * time.Second, all},
		{"join-1000", 1, 1000, 0, 0, time.Second, all},
	} {
		load := Pipes{Pipes: test.pipes, Members: test.members, Speakers: test.speakers, Rate: 50, Size: 100, Delivery: pipe.Unreliable}
		for _, path := range test.paths {
			b.Run(test.name+"/"+path, func(b *testing.B) {
				start, load := startCulvert, load
				if load.Player = paths[path]; path == "nats" {
					start = startNATS
				}
				server, play := start(b, certificate, load)
				r, err := NewRun(Options{WarmUp: test.warmUp, Duration: test.duration, PID: server.ID()}, "message")
				if err != nil {
					b.Fatal(err)
				}
				report, err := play(r)
				if err != nil || report.Wrong > 0 {
					b.Fatalf("%v, and %d were wrong", err, report.Wrong)
				}
				for unit, value := range map[string]float64{
					"ns/op": 0, "µs/frame": report.Server.CPUMicros, "%core": 100 * report.Server.Cores,
					"p50-ms": report.P50Ms, "p99-ms": report.P99Ms, "%delivered": 100 * report.DeliveredShare, "join-s": report.Server.JoinSeconds,
					"KB/player": float64(report.Server.BytesPerPlayer) / 1000, "%generator": 100 * report.Generator.CPUShare, "sealed": float64(report.Sealed),
				} {
					b.ReportMetric(value, unit)
				}
			})
		}
	}
}

type certificate struct {
	file, keyFile string
	roots         *x509.CertPool
}

func newCertificate(b *testing.B) certificate {
	dir := b.TempDir()
	c := certificate{filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"), x509.NewCertPool()}
	e2e.Shell{Program: testneed.Program(b, "openssl")}.Run(b, "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
		"-nodes", "-subj", "/CN=bench", "-addext", "subjectAltName=IP:127.0.0.1", "-out", c.file, "-keyout", c.keyFile).ExpectSuccess()
	if text, err := os.ReadFile(c.file); err != nil || !c.roots.AppendCertsFromPEM(text) {
		b.Fatalf("read the certificate: %v", err)
	}
	return c
}

func startCulvert(b *testing.B, c certificate, load Pipes) (*e2e.Process, func(*Run) (Report, error)) {
	key := rand.Text()
	server := e2e.Shell{Core: "0", Env: []string{"CULVERT_API_KEYS=bench:" + key}}.Start(b, "serve", "--bind=127.0.0.1",
		"--broker-port=0", "--pipe-port=0", "--tls-cert="+c.file, "--tls-key="+c.keyFile, "--capacity=10000", "--log-level=error")
	server.Stdout.Await("Ready.")
	var err error
	if load.Game, err = gameserver.NewClient(gameserver.Config{BrokerURL: server.Stdout.Field("Broker URL"), APIKey: key, RootCAs: c.roots}); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = load.Game.Close() })
	load.Player.RootCAs = c.roots
	return server, func(r *Run) (Report, error) { return load.Run(b.Context(), r) }
}

func startNATS(b *testing.B, c certificate, load Pipes) (*e2e.Process, func(*Run) (Report, error)) {
	program, address := testneed.Program(b, "nats-server"), fmt.Sprint("127.0.0.1:", testneed.Port(b))
	config := filepath.Join(b.TempDir(), "nats.conf")
	text := fmt.Sprintf("listen: \"127.0.0.1:-1\"\nwebsocket { listen: %q, tls { cert_file: %q, key_file: %q } }\n", address, c.file, c.keyFile)
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		b.Fatal(err)
	}
	server := e2e.Shell{Core: "0", Program: program}.Start(b, "-c", config)
	server.Stderr.Await("Server is ready")
	return server, func(r *Run) (Report, error) { return playNATS(b.Context(), r, "wss://"+address, c.roots, load) }
}

// playNATS gives each pipe a subject, and has each member publish under its own name and not hear itself.
func playNATS(ctx context.Context, r *Run, url string, roots *x509.CertPool, load Pipes) (Report, error) {
	var listening sync.WaitGroup
	defer listening.Wait()
	var speakers []Speaker
	dialer := websocket.Dialer{TLSClientConfig: &tls.Config{RootCAs: roots}}
	for n := range load.Pipes * load.Members {
		group, member := n/load.Members, n%load.Members
		conn, _, err := dialer.DialContext(ctx, url, nil) //nolint:bodyclose // it is in memory
		if err != nil {
			return Report{}, err
		}
		defer conn.Close()
		var writing sync.Mutex
		write := func(text []byte) error {
			writing.Lock()
			defer writing.Unlock()
			return conn.WriteMessage(websocket.BinaryMessage, text)
		}
		if err := r.Join(func() error {
			return write(fmt.Appendf(nil, "CONNECT {\"verbose\":false,\"echo\":false}\r\nSUB %d.* 1\r\n", group))
		}); err != nil {
			return Report{}, err
		}
		listening.Go(func() { hearNATS(websocket.JoinMessages(conn, ""), write, r.NewEar(group, load.Size)) })
		if member < load.Speakers {
			speakers = append(speakers, Speaker{Group: group, Member: member, Listeners: load.Members - 1, Send: func(data []byte) error {
				return write(fmt.Appendf(nil, "PUB %d.%d %d\r\n%s\r\n", group, member, len(data), data))
			}})
		}
	}
	return r.Play(ctx, speakers, load.Rate, load.Size)
}

func hearNATS(conn io.Reader, write func([]byte) error, ear *Ear) {
	reader, payload := bufio.NewReader(conn), make([]byte, ear.size+len("\r\n"))
	for {
		line, err := reader.ReadString('\n')
		switch fields := strings.Fields(line); {
		case err != nil:
			return
		case fields[0] == "PING":
			_ = write([]byte("PONG\r\n")) // the next read meets any failure
		case fields[0] == "MSG":
			_, sender, _ := strings.Cut(fields[1], ".")
			from, _ := strconv.Atoi(sender)
			if _, err := io.ReadFull(reader, payload); err == nil {
				ear.Hear(from, payload[:ear.size])
			}
		}
	}
}
