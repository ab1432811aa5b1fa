// Package fifo is a queue on a ring, which allocates only when it grows. Its users bound it.
package fifo

// Queue is first in, first out. The zero value is empty.
type Queue[T any] struct {
	ring       []T // its length is a power of two
	head, size int
}

// Len is the number of items.
func (q *Queue[T]) Len() int { return q.size }

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) {
	if q.size == len(q.ring) {
		grown := make([]T, max(2, 2*q.size))
		n := copy(grown, q.ring[q.head:])
		copy(grown[n:], q.ring[:q.head])
		q.ring, q.head = grown, 0
	}
	q.size++
	*q.At(q.size - 1) = item
}

// At points to the i-th item from the front, until the next Push or Pop.
func (q *Queue[T]) At(i int) *T {
	if i >= q.size {
		panic("fifo: index past the end")
	}
	return &q.ring[(q.head+i)&(len(q.ring)-1)]
}

// Front is At(0).
func (q *Queue[T]) Front() *T { return q.At(0) }

// Pop removes the oldest item.
func (q *Queue[T]) Pop() T {
	var zero T
	front := q.Front()
	item := *front
	*front = zero
	q.head = (q.head + 1) & (len(q.ring) - 1)
	q.size--
	return item
}
