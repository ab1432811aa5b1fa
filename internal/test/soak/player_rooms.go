package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk/room"
)

// visitRooms enters the party's room, and the next one whenever that ends. A room has no gaps: every series in it
// must arrive whole from 1, for as long as the session lasts.
func (p *player) visitRooms(ctx context.Context) {
	for {
		if entered, err := p.enterRoom(ctx); err != nil {
			reportText(recordNote, p.name, "enter a room: %v", err)
		} else {
			p.talkInRoom(ctx, entered)
		}
		if wait.Sleep(ctx, retryPause) != nil {
			return
		}
	}
}

func (p *player) enterRoom(ctx context.Context) (*room.Room, error) {
	config, codeFile := room.Config{Key: p.Key}, filepath.Join(p.Dir, "room-code")
	if p.Index == roomHost {
		config.Address = anyOf(p.RoomRelays)
		hosted, err := room.Host(ctx, config, 16) // killed clients keep their places until they time out
		if err != nil {
			return nil, err
		}
		if err := os.WriteFile(codeFile, []byte(hosted.Code()), 0o600); err != nil {
			return nil, errors.Join(err, hosted.Close())
		}
		return hosted, nil
	}
	code, err := os.ReadFile(codeFile)
	if err != nil {
		return nil, err
	}
	if config, err = (room.Directory{BrokerURL: anyOf(p.Brokers)}).Find(ctx, config, string(code)); err != nil {
		return nil, err
	}
	return room.Join(ctx, config, string(code))
}

// hostID is how a client's events name the host.
const hostID = 0

func (p *player) talkInRoom(ctx context.Context, entered *room.Room) {
	session := p.newName("room")
	var listening sync.WaitGroup
	listening.Go(func() { p.listenInRoom(entered, session) })

	out := map[int32]*series{}
	for wait.Sleep(ctx, sendInterval) == nil && entered.Err() == nil {
		recipients := []int32{hostID}
		if p.Index == roomHost {
			recipients = entered.Clients()
		}
		for _, id := range recipients {
			if out[id] == nil {
				out[id] = &series{name: fmt.Sprint(session, "/", id)}
			}
			err := out[id].sendBurst(func(data []byte) error {
				if p.Index == roomHost {
					return entered.Send(id, data, pipe.Reliable)
				}
				return entered.SendToHost(data, pipe.Reliable)
			})
			if err != nil {
				reportText(recordNote, session, "send: %v", err)
			}
		}
	}
	if entered.Close() == nil && errors.Is(entered.Err(), pipe.ErrLeft) {
		for _, s := range out {
			s.reportFlushed()
		}
	}
	listening.Wait()
}

func (p *player) listenInRoom(entered *room.Room, session string) {
	for event := range entered.Events(context.Background()) {
		from := fmt.Sprint(event.From)
		switch {
		case event.Kind == room.EventMessage:
			p.reportMessage(roomTraffic, session, from, event.Data)
		case event.Kind == room.EventDisconnected, errors.Is(event.Err, pipe.ErrKicked): // the latter as the host leaves
			report(record{Kind: recordFarewell, Session: session, From: from})
		case errors.Is(event.Err, pipe.ErrProtocol):
			reportText(recordFailure, session, "closed: %v", event.Err)
		case event.Kind == room.EventClosed:
			reportText(recordNote, session, "closed: %v", event.Err)
		}
	}
}
