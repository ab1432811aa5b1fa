// Package processtest tests the real binary, as processes on real sockets.
package processtest
