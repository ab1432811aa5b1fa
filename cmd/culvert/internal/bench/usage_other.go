//go:build !linux

package bench

import "errors"

func usageOf(int) (usage, error) {
	return usage{}, errors.New("that works only on Linux: leave out --pid")
}
