// Package systemtest runs the real broker, relay and SDKs together, on a simulated network and a fake clock.
// It holds only tests.
package systemtest
