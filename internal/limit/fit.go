package limit

import "runtime/debug"

// Fit lowers a default to what the Go runtime's memory limit has room for, if each takes so many bytes of it.
func Fit(byDefault, bytesEach int) int {
	return int(max(1, min(int64(byDefault), debug.SetMemoryLimit(-1)/int64(bytesEach)))) // a negative limit only reads it
}
