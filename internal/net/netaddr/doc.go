// Package netaddr is about addresses: the one by which players know this machine, the one at the other end of a
// connection or request, and those at both ends of a client's UDP traffic.
package netaddr
