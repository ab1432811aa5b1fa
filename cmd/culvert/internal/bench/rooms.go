package bench

import (
	"cmp"
	"context"
	"encoding"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/net/litenet"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/relay/blitz"
)

const (
	joinTimeout = 10 * time.Second
	// maxRoomBacklog is the reliable packets that may wait at a player, past which its messages count as lost.
	maxRoomBacklog = 1024
	// A bulk stream keeps this much on its way, which is under what makes a relay close its receiver.
	bulkMessageSize = 32 << 10
	bulkMessages    = 32
)

// Rooms is a number of equal rooms, on any relay that speaks the Blitz protocol. In each period every host broadcasts one
// message and every client sends one.
type Rooms struct {
	Address, Key   string
	Network        transport.Network
	Rooms, Clients int
	Rate, Size     int
	Delivery       pipe.Delivery
}

// Run plays the rooms, and leaves them.
func (l Rooms) Run(ctx context.Context, r *Run) (Report, error) {
	players, err := l.fill(ctx, r, nil)
	defer leaveRooms(players)
	if err != nil {
		return Report{}, err
	}
	speakers := make([]Speaker, len(players))
	for i, p := range players {
		speakers[i] = p.speaker(l.Clients, l.Delivery)
	}
	return r.Play(ctx, speakers, l.Rate, l.Size)
}

// Bulk has one client send its host all that the relay will take, reliably.
func (l Rooms) Bulk(ctx context.Context, r *Run) (Report, error) {
	l.Rooms, l.Clients, l.Size = 1, 1, bulkMessageSize
	onTheWay := make(chan struct{}, bulkMessages)
	players, err := l.fill(ctx, r, onTheWay)
	defer leaveRooms(players)
	if err != nil {
		return Report{}, err
	}
	speaker, message := players[1].speaker(1, pipe.Reliable), make([]byte, l.Size)
	flood := func(d time.Duration, counts bool) error {
		for end := time.After(d); ; {
			select {
			case onTheWay <- struct{}{}:
				r.speak(&speaker, message, counts)
			case <-end:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	if err := cmp.Or(flood(r.WarmUp, false), r.measure(ctx, func() error { return flood(r.Duration, true) })); err != nil {
		return Report{}, err
	}
	r.settle(ctx)
	return r.finish().inMegabytes(l.Size), nil
}

// fill returns the players room by room, each host first. With an error some are nil.
func (l Rooms) fill(ctx context.Context, r *Run, onTheWay chan struct{}) ([]*roomPlayer, error) {
	players := make([]*roomPlayer, l.Rooms*(1+l.Clients))
	return players, forEach(ctx, l.Rooms, func(ctx context.Context, group int) error {
		var request encoding.BinaryAppender = blitz.HostRegister{MaximumClients: uint16(l.Clients)}
		for member := range 1 + l.Clients {
			p := &roomPlayer{
				group: group, member: member, ear: r.NewEar(group, l.Size), entered: make(chan struct{}), onTheWay: onTheWay,
			}
			players[group*(1+l.Clients)+member] = p
			if err := r.Join(func() error { return p.enter(ctx, l, request) }); err != nil {
				return fmt.Errorf("enter room %d: %w", group+1, err)
			}
			if member == 0 {
				request = blitz.ClientJoin{RoomCode: p.code}
			}
		}
		return nil
	})
}

func leaveRooms(players []*roomPlayer) {
	var leaving sync.WaitGroup
	for _, p := range players {
		if p != nil && p.client != nil {
			p.client.Close(nil)
			leaving.Go(func() { <-p.client.Done() })
		}
	}
	leaving.Wait()
}

// roomPlayer is a host, which is member 0, or the client whose id is its member number. It checks messages on the
// connection's own goroutine, where sdk/room would queue them for another, so that one core can make more load.
type roomPlayer struct {
	group, member int
	ear           *Ear
	client        *litenet.Client
	onTheWay      chan struct{} // nil but for a bulk stream

	entered chan struct{} // closed once the two below are set
	code    []byte
	refusal error
}

func (p *roomPlayer) enter(ctx context.Context, l Rooms, request encoding.BinaryAppender) (err error) {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	message, err := request.AppendBinary(nil)
	if err != nil {
		return err
	}
	config := litenet.DialConfig{Address: l.Address, Key: l.Key, Network: l.Network}
	if p.client, err = litenet.Dial(ctx, config, func(*litenet.Peer) litenet.Session { return p }); err != nil {
		return err
	}
	if err := p.client.Send(litenet.Reliable, message, nil); err != nil {
		return err
	}
	select {
	case <-p.entered:
		return p.refusal
	case <-ctx.Done():
		return ctx.Err()
	}
}

var errRoomBacklog = errors.New("the relay is not taking reliable data as fast as it is sent")

func (p *roomPlayer) speaker(clients int, delivery pipe.Delivery) Speaker {
	s := Speaker{Group: p.group, Member: p.member, Listeners: 1}
	head, _ := blitz.ClientData{Channel: blitz.Channel(delivery)}.AppendBinary(nil) // only strings can fail
	if p.member == 0 {
		s.Listeners = clients
		head, _ = blitz.HostData{ClientID: blitz.AllClients, Channel: blitz.Channel(delivery)}.AppendBinary(nil)
	}
	s.Send = func(message []byte) error {
		if delivery == pipe.Reliable && p.client.Backlog() > maxRoomBacklog {
			return errRoomBacklog
		}
		return p.client.Send(litenet.Mode(delivery), head, message)
	}
	return s
}

// Message implements [litenet.Session].
func (p *roomPlayer) Message(_ time.Time, _ litenet.Mode, message []byte) {
	var fromClient blitz.HostData
	var fromHost blitz.ClientData
	var created blitz.RoomCreated
	var refusal blitz.Error
	switch {
	case p.member == 0 && fromClient.Parse(message) == nil:
		p.ear.Hear(int(fromClient.ClientID), fromClient.Payload)
		select {
		case <-p.onTheWay:
		default:
		}
	case p.member != 0 && fromHost.Parse(message) == nil:
		p.ear.Hear(0, fromHost.Payload)
	case created.Parse(message) == nil, blitz.TypeOf(message) == blitz.TypeJoinSuccess:
		p.settle(slices.Clone(created.RoomCode), nil)
	case refusal.Parse(message) == nil:
		p.settle(nil, refusal.Code)
	}
}

func (p *roomPlayer) settle(code []byte, refusal error) {
	if !wait.IsClosed(p.entered) {
		p.code, p.refusal = code, refusal
		close(p.entered)
	}
}

// Drained implements [litenet.Session].
func (*roomPlayer) Drained(time.Time) {}

// Closed implements [litenet.Session].
func (p *roomPlayer) Closed(_ time.Time, reason litenet.Reason, _ []byte) {
	ended := fmt.Errorf("the connection ended (%s)", reason)
	p.ear.run.tally.fail(ended)
	p.settle(nil, ended)
}
