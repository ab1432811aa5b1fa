package e2e

import (
	"crypto/rand"
	"os/exec"
	"testing"

	"github.com/culvert/culvert/internal/test/testneed"
)

// ServerAddress is the server's end of [LinkedNamespaces].
const ServerAddress = "192.0.2.1"

const playerAddress = "192.0.2.2"

// LinkedNamespaces returns shells on two new networks, which a veth pair joins to each other and to nothing else.
func LinkedNamespaces(t testing.TB) (server, player Shell) {
	t.Helper()
	testneed.Root(t)
	testneed.Program(t, "ip")
	server.Namespace, player.Namespace = newNamespace(t), newNamespace(t)
	ip(t, "-n", server.Namespace, "link", "add", "name", "eth0", "type", "veth",
		"peer", "name", "eth0", "netns", player.Namespace)
	bringUp(t, server.Namespace, ServerAddress)
	bringUp(t, player.Namespace, playerAddress)
	return server, player
}

func bringUp(t testing.TB, namespace, address string) {
	t.Helper()
	ip(t, "-n", namespace, "address", "add", address+"/24", "dev", "eth0")
	ip(t, "-n", namespace, "link", "set", "eth0", "up")
	ip(t, "-n", namespace, "link", "set", "lo", "up")
}

func newNamespace(t testing.TB) string {
	t.Helper()
	name := "culvert-" + rand.Text()
	if output, err := exec.Command("ip", "netns", "add", name).CombinedOutput(); err != nil {
		testneed.Missing(t, "the right to make network namespaces: "+string(output)) // root in a container lacks it
	}
	t.Cleanup(func() { ip(t, "netns", "delete", name) })
	return name
}

func ip(t testing.TB, args ...string) {
	t.Helper()
	if output, err := exec.Command("ip", args...).CombinedOutput(); err != nil {
		t.Fatalf("ip %v: %v\n%s", args, err, output)
	}
}
