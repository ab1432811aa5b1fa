package litenet

import (
	"container/heap"
	"time"
)

// deadlineSlack is how much too soon a peer may be looked at. Every packet puts a deadline off a little, and one
// needless look costs less than reordering the heap for each.
const deadlineSlack = 250 * time.Millisecond

// deadlines is a heap of peers, the soonest due first.
type deadlines []*Peer

func (d *deadlines) schedule(p *Peer, at time.Time) {
	switch {
	case p.heapIndex < 0:
		p.due = at
		heap.Push(d, p)
	case at.Before(p.due) || at.Sub(p.due) > deadlineSlack:
		p.due = at
		heap.Fix(d, p.heapIndex)
	}
}

func (d *deadlines) cancel(p *Peer) {
	if p.heapIndex >= 0 {
		heap.Remove(d, p.heapIndex)
	}
}

// next is the soonest deadline, or zero.
func (d *deadlines) next() time.Time {
	if len(*d) == 0 {
		return time.Time{}
	}
	return (*d)[0].due
}

func (d *deadlines) takeNext() *Peer { return heap.Pop(d).(*Peer) }

func (d *deadlines) Len() int           { return len(*d) }
func (d *deadlines) Less(i, j int) bool { return (*d)[i].due.Before((*d)[j].due) }

func (d *deadlines) Swap(i, j int) {
	peers := *d
	peers[i], peers[j] = peers[j], peers[i]
	peers[i].heapIndex, peers[j].heapIndex = i, j
}

func (d *deadlines) Push(item any) {
	p := item.(*Peer)
	p.heapIndex = len(*d)
	*d = append(*d, p)
}

func (d *deadlines) Pop() any {
	last := len(*d) - 1
	p := (*d)[last]
	(*d)[last], p.heapIndex = nil, -1
	*d = (*d)[:last]
	return p
}
