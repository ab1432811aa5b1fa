// Package memory counts what pipes and rooms hold in their queues. It stands apart from its parent so that a game, whose
// SDK has queues too, links none of a server's limits.
package memory

import "sync/atomic"

// Account counts the bytes that someone makes a server hold, and adds them to its parent's. A nil one counts nothing.
type Account struct {
	// Parent is fixed before the first Add.
	Parent *Account
	// Allowance is how much it holds before the parent is told, so that steady traffic writes to no shared counter.
	Allowance int64
	held      atomic.Int64
}

// Add takes a negative number to give bytes back.
func (a *Account) Add(bytes int) {
	for change := int64(bytes); a != nil && change != 0; a = a.Parent {
		if held := a.held.Add(change); a.Allowance > 0 {
			change = max(held-a.Allowance, 0) - max(held-change-a.Allowance, 0)
		}
	}
}

// Held is the sum so far.
func (a *Account) Held() int { return int(a.held.Load()) }
