//go:build !linux

package e2e

func claimProcessors() (release func()) { return func() {} }
