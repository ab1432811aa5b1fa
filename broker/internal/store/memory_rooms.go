package store

import (
	"context"
	"time"
)

// Room implements [Store].
func (m *Memory) Room(_ context.Context, code string) (Room, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.room(code), nil
}

func (m *Memory) room(code string) Room {
	if room := m.rooms[code]; time.Now().Before(room.Expires) {
		return room
	}
	return Room{}
}

// UpdateRoom implements [Store].
func (m *Memory) UpdateRoom(_ context.Context, code string, change func(Room) Room) (Room, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sweep()
	next := change(m.room(code))
	if !next.Exists() {
		return Room{}, nil
	}
	m.removeRoom(code)
	if !time.Now().Before(next.Expires) {
		return Room{}, nil
	}
	if len(m.rooms) >= maxRooms {
		return Room{}, ErrFull
	}
	m.rooms[code] = next
	if next.InUse {
		m.inUse.add(code)
	}
	if next.Listing != nil {
		for _, region := range []string{anyRegion, next.Region} {
			if m.listed[region] == nil {
				m.listed[region] = new(sortedSet)
			}
			m.listed[region].add(code)
		}
	}
	return next, nil
}

func (m *Memory) removeRoom(code string) {
	for _, region := range []string{anyRegion, m.rooms[code].Region} {
		if codes := m.listed[region]; codes != nil {
			if codes.remove(code); codes.empty() {
				delete(m.listed, region)
			}
		}
	}
	m.inUse.remove(code)
	delete(m.rooms, code)
}

// RoomsInUse implements [Store].
func (m *Memory) RoomsInUse(_ context.Context, after string, limit int) ([]Room, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return page(&m.inUse, after, limit, m.room, m.removeRoom), nil
}

// ListedRooms implements [Store].
func (m *Memory) ListedRooms(_ context.Context, region, after string, limit int) ([]Room, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	codes := m.listed[region]
	if codes == nil {
		return nil, nil
	}
	return page(codes, after, limit, m.room, m.removeRoom), nil
}
