package bench

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/testneed"
)

// startNATS gives each pipe a subject, and has each member publish under its own name and not hear itself.
func startNATS(b *testing.B, c certificate, load Pipes) *contender {
	program, address := testneed.Program(b, "nats-server"), fmt.Sprint("127.0.0.1:", testneed.Port(b))
	config := filepath.Join(b.TempDir(), "nats.conf")
	text := fmt.Sprintf("listen: \"127.0.0.1:-1\"\nwebsocket { listen: %q, tls { cert_file: %q, key_file: %q } }\n", address, c.file, c.keyFile)
	check(b, os.WriteFile(config, []byte(text), 0o600))
	server := e2e.Shell{Core: "0", Program: program}.Start(b, "-c", config)
	server.Stderr.Await("Server is ready")
	nats := newContender(b, server)
	dialer := websocket.Dialer{TLSClientConfig: &tls.Config{RootCAs: c.roots}}
	for n := range load.Pipes * load.Members {
		group, member := n/load.Members, n%load.Members
		conn, _, err := dialer.DialContext(b.Context(), "wss://"+address, nil) //nolint:bodyclose // it is in memory
		check(b, err)
		b.Cleanup(func() { _ = conn.Close() })
		var writing sync.Mutex
		write := func(text []byte) error {
			writing.Lock()
			defer writing.Unlock()
			return conn.WriteMessage(websocket.BinaryMessage, text)
		}
		check(b, write(fmt.Appendf(nil, "CONNECT {\"verbose\":false,\"echo\":false}\r\nSUB %d.* 1\r\n", group)))
		nats.listening.Go(func() { hearNATS(websocket.JoinMessages(conn, ""), write, nats.NewEar(group, load.Size)) })
		if member < load.Speakers {
			nats.speakers = append(nats.speakers, Speaker{Group: group, Member: member, Listeners: load.Members - 1, Send: func(data []byte) error {
				return write(fmt.Appendf(nil, "PUB %d.%d %d\r\n%s\r\n", group, member, len(data), data))
			}})
		}
	}
	return nats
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
