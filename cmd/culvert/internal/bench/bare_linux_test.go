package bench

import (
	"encoding/binary"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/sealed"
	"github.com/culvert/culvert/internal/net/udp"
	"github.com/culvert/culvert/internal/test/e2e"
)

// The bare forwarder is the least that sealed datagrams can cost on a machine. It opens each one and seals it again for
// the rest of its sender's pipe, at once. It has no heartbeats, permissions, queues or limits.

// bareVariable makes the test binary that forwarder. It holds the size of a pipe.
const bareVariable = "BENCH_BARE_FORWARDER"

func TestMain(m *testing.M) {
	if members, err := strconv.Atoi(os.Getenv(bareVariable)); err == nil {
		log.Fatal(forwardBare(members))
	}
	m.Run()
}

// bareKeys has the player's number as its path id.
func bareKeys(player int) (keys frame.PathKeys) {
	binary.BigEndian.PutUint64(keys.Path[:], uint64(player))
	copy(keys.Secret[:], keys.Path[:])
	return keys
}

type barePlayer struct {
	opener *sealed.Opener
	sealer *sealed.Sealer
	remote netip.AddrPort
}

// forwardBare takes each player's first datagram as its join.
func forwardBare(members int) error {
	sockets, err := udp.Listen(nil, "127.0.0.1:0", 1)
	if err != nil {
		return err
	}
	socket, players := sockets[0], map[int]*barePlayer{}
	in, out := make([]udp.Packet, 64), make([]udp.Packet, 64*members)
	for i := range in {
		in[i].Data = make([]byte, sealed.MaxSize)
	}
	fmt.Println(socket.Addr())
	for {
		received, err := socket.ReadBatch(in, time.Time{})
		if err != nil {
			return err
		}
		owed := 0
		for _, packet := range in[:received] {
			id, _ := sealed.PathOf(packet.Data, sealed.ToRelay)
			from := int(binary.BigEndian.Uint64(id[:]))
			if keys := bareKeys(from); players[from] == nil {
				players[from] = &barePlayer{sealed.NewOpener(keys, sealed.ToRelay), sealed.NewSealer(keys, sealed.ToClient), packet.Remote}
				continue
			}
			payload, _, _ := players[from].opener.Open(packet.Data)
			for member := range members {
				if to := players[from/members*members+member]; to != nil && to != players[from] {
					out[owed] = udp.Packet{Data: to.sealer.Seal(out[owed].Data, payload), Remote: to.remote}
					owed++
				}
			}
		}
		socket.WriteBatch(out[:owed])
	}
}

func startBare(b *testing.B, _ certificate, load Pipes) *contender {
	self, err := os.Executable()
	check(b, err)
	server := e2e.Shell{Core: "0", Program: self, Env: []string{fmt.Sprint(bareVariable, "=", load.Members)}}.Start(b)
	server.Stdout.Await("\n")
	bare := newContender(b, server)
	for n := range load.Pipes * load.Members {
		conn, err := net.Dial("udp", strings.TrimSpace(server.Stdout.String()))
		check(b, err)
		b.Cleanup(func() { _ = conn.Close() })
		sealer, buf := sealed.NewSealer(bareKeys(n), sealed.ToRelay), make([]byte, sealed.MaxSize)
		speaker := Speaker{Group: n / load.Members, Member: n % load.Members, Listeners: load.Members - 1, Send: func(data []byte) error {
			_, err := conn.Write(sealer.Seal(buf, data))
			return err
		}}
		check(b, speaker.Send(nil))
		bare.listening.Go(func() {
			hearBare(conn, sealed.NewOpener(bareKeys(n), sealed.ToClient), bare.NewEar(speaker.Group, load.Size))
		})
		if speaker.Member < load.Speakers {
			bare.speakers = append(bare.speakers, speaker)
		}
	}
	return bare
}

func hearBare(conn net.Conn, opener *sealed.Opener, ear *Ear) {
	for buf := make([]byte, sealed.MaxSize); ; {
		n, err := conn.Read(buf)
		if err != nil {
			return
		}
		if message, _, _ := opener.Open(buf[:n]); len(message) >= MinSize {
			ear.Hear(int(readHeader(message).speaker), message)
		}
	}
}
