// Package rawsocket has what Linux sockets need to make system calls without telling Go's scheduler. The calls cannot
// block, and each that is announced wakes the runtime's monitor thread, which then polls.
package rawsocket
