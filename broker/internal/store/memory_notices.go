package store

import "context"

// Announce implements [Store].
func (m *Memory) Announce(_ context.Context, relayID string) {
	m.listeners.Range(func(heard, _ any) bool {
		(*heard.(*func(string)))(relayID)
		return true
	})
}

// Listen implements [Store].
func (m *Memory) Listen(ctx context.Context, heard func(relayID string)) {
	m.listeners.Store(&heard, nil)
	defer m.listeners.Delete(&heard)
	<-ctx.Done()
}
