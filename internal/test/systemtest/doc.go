// Package systemtest runs the real broker, relay and SDKs together, on a simulated network and a fake clock.
// A few of its tests use the kernel's sockets instead. It holds only tests.
package systemtest
