package room

import (
	"fmt"

	"github.com/culvert/culvert/internal/net/litenet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay/blitz"
)

const (
	// maxReliableMessage is the 2,048 fragments that a relay queues for one recipient.
	maxReliableMessage = 2048 * 1340
	// maxBacklog is the number of queued packets at which a reliable sender waits: 1.3 MiB at most.
	maxBacklog = 1024
)

// MaxPayload is the largest payload that both Culvert and Blitz Relay 1.4 forward, or 0 for an unknown delivery.
// It is the same for host and client, as every message has the host's longer header on one of its two legs.
//
// The Blitz Relay of July 2026 silently drops unreliable payloads over 1,017 bytes, and all sequenced ones.
func (r *Room) MaxPayload(delivery pipe.Delivery) int {
	switch delivery {
	case pipe.Reliable:
		return maxReliableMessage - blitz.HostDataHeaderSize
	case pipe.Unreliable, pipe.Sequenced:
		return litenet.MaxUnfragmented(litenet.Mode(delivery)) - blitz.HostDataHeaderSize
	}
	return 0
}

// SendToHost sends a copy of data from a client. It waits and fails as [Room.Send] does, and fails with [ErrNoHost]
// between hosts. What is on its way when a host goes is lost, whatever its delivery.
func (r *Room) SendToHost(data []byte, delivery pipe.Delivery) error {
	head, _ := blitz.ClientData{Channel: blitz.Channel(delivery)}.AppendBinary(nil) // only strings can fail
	return r.send(roleClient, head, data, delivery)
}

// Send sends a copy of data from the host to a client. The relay discards it if that client has gone.
// Only a reliable message ever waits, and only while 1,024 packets are queued before it.
//
// It fails with [pipe.ErrTooLarge], with [pipe.ErrNotPermitted] in the wrong role, or with [Room.Err].
func (r *Room) Send(id int32, data []byte, delivery pipe.Delivery) error {
	if err := checkClientID(id); err != nil {
		return err
	}
	return r.sendAsHost(id, data, delivery)
}

// Broadcast sends a copy of data from the host to every client, uploading it once. See [Room.Send].
func (r *Room) Broadcast(data []byte, delivery pipe.Delivery) error {
	return r.sendAsHost(blitz.AllClients, data, delivery)
}

// Kick has the relay remove a client, in order with the host's reliable messages. [EventDisconnected] comes at
// once, unless that client had gone already, and nothing more from the client after it.
func (r *Room) Kick(id int32) error {
	if err := checkClientID(id); err != nil {
		return err
	}
	kick, _ := blitz.Kick{ClientID: id}.AppendBinary(nil) // only strings can fail
	if err := r.send(roleHost, kick, nil, pipe.Reliable); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.forget(id) // older releases of Blitz Relay never confirm a kick
	return nil
}

func checkClientID(id int32) error {
	if id < 1 {
		return fmt.Errorf("%d is not a client id: they count from 1", id)
	}
	return nil
}

func (r *Room) sendAsHost(id int32, data []byte, delivery pipe.Delivery) error {
	head, _ := blitz.HostData{ClientID: id, Channel: blitz.Channel(delivery)}.AppendBinary(nil) // only strings can fail
	return r.send(roleHost, head, data, delivery)
}

func (r *Room) send(as role, head, data []byte, delivery pipe.Delivery) error {
	switch limit := r.MaxPayload(delivery); {
	case limit == 0:
		return fmt.Errorf("a room has no delivery %v", delivery)
	case len(data) > limit:
		return pipe.ErrTooLarge.Errorf("%d bytes is over a room's limit of %d for %v messages", len(data), limit, delivery)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		if err := r.checkRole(as); err != nil {
			return err
		}
		if delivery != pipe.Reliable || r.peer.Backlog() < maxBacklog {
			return r.write(litenet.Mode(delivery), head, data)
		}
		r.peer.NotifyBelow(maxBacklog / 2)
		r.changed.Wait()
	}
}

// checkRole needs the lock.
func (r *Room) checkRole(want role) error {
	switch {
	case r.err != nil:
		return r.err
	case want == roleHost && r.role != roleHost:
		return pipe.ErrNotPermitted.Errorf("only the room's host can do this")
	case want == roleClient && r.role == roleHost:
		return pipe.ErrNotPermitted.Errorf("this is the room's host: use Send or Broadcast")
	case want == roleClient && (r.role != roleClient || r.hostAway):
		return ErrNoHost
	}
	return nil
}
