package e2e

import (
	"context"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/culvert/culvert/internal/test/testneed"
	"github.com/culvert/culvert/pipe/transport"
)

// Shape is each direction of a link. It is made in user space, as not every kernel has netem.
type Shape struct {
	Delay time.Duration
	// BitsPerSecond counts IP headers. Packets that would wait over Buffer for it are dropped.
	BitsPerSecond int
	Buffer        time.Duration
	Loss          float64
}

// ShapedNamespaces is [LinkedNamespaces] with a shaped link between the two.
func ShapedNamespaces(t testing.TB, shape Shape) (server, player Shell) {
	t.Helper()
	testneed.Root(t)
	testneed.Program(t, "ip")
	server.Namespace, player.Namespace = newNamespace(t), newNamespace(t)
	near, far := openTunnel(t, server, ServerAddress), openTunnel(t, player, playerAddress)
	var carrying sync.WaitGroup
	carrying.Go(func() { shape.carry(near, far) })
	carrying.Go(func() { shape.carry(far, near) })
	t.Cleanup(func() {
		_, _ = near.Close(), far.Close()
		carrying.Wait()
	})
	return server, player
}

func openTunnel(t testing.TB, shell Shell, address string) *os.File {
	t.Helper()
	fd, err := inNamespace(shell.Namespace, func() (int, error) {
		fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
		if err != nil {
			return 0, err
		}
		request, _ := unix.NewIfreq("eth0") // the name is short enough
		request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
		return fd, unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
	})
	if err != nil {
		testneed.Missing(t, "TUN devices: "+err.Error())
	}
	bringUp(t, shell.Namespace, address)
	return os.NewFile(uintptr(fd), "tun")
}

// carry returns when from is closed.
func (s Shape) carry(from, to *os.File) {
	type packet struct {
		bytes []byte
		due   time.Time
	}
	onTheWay := make(chan packet, 1<<14)
	var delivering sync.WaitGroup
	defer delivering.Wait()
	defer close(onTheWay)
	delivering.Go(func() {
		for p := range onTheWay {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.bytes) // a packet that is refused is lost
		}
	})
	var freeAt time.Time
	for buffer := make([]byte, 2048); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if now := time.Now(); freeAt.Before(now) {
			freeAt = now
		}
		if time.Until(freeAt) <= s.Buffer && rand.Float64() >= s.Loss {
			freeAt = freeAt.Add(time.Duration(n) * 8 * time.Second / time.Duration(s.BitsPerSecond))
			onTheWay <- packet{slices.Clone(buffer[:n]), freeAt.Add(s.Delay)}
		}
	}
}

// Network opens sockets of this process in the shell's namespace.
func (s Shell) Network() transport.Network { return namespaceNetwork(s.Namespace) }

type namespaceNetwork string

func (n namespaceNetwork) Listen(address string) (net.Listener, error) {
	return inNamespace(string(n), func() (net.Listener, error) { return transport.System.Listen(address) })
}

func (n namespaceNetwork) ListenPacket(address string) (net.PacketConn, error) {
	return inNamespace(string(n), func() (net.PacketConn, error) { return transport.System.ListenPacket(address) })
}

func (n namespaceNetwork) Dial(ctx context.Context, address string) (net.Conn, error) {
	return inNamespace(string(n), func() (net.Conn, error) { return transport.System.Dial(ctx, address) })
}

// inNamespace calls do on a thread of its own, which ends with it so that no other goroutine lands there.
func inNamespace[T any](name string, do func() (T, error)) (result T, err error) {
	namespace, err := os.Open("/run/netns/" + name)
	if err != nil {
		return result, err
	}
	defer namespace.Close()
	var running sync.WaitGroup
	running.Go(func() {
		runtime.LockOSThread()
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			result, err = do()
		}
	})
	running.Wait()
	return result, err
}
