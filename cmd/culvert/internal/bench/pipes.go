package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

// Deployment is a broker, and how its players connect.
type Deployment struct {
	Game   *gameserver.Client
	Region string
	Player sdk.Config
}

// party is the members of a number of pipes, each with a connection and in a match of its own.
type party struct {
	client *sdk.Client
	pipes  [][]*sdk.Pipe
}

// gather returns a party to close even with an error.
func (d Deployment) gather(ctx context.Context, r *Run, pipes, members int, atOnce bool) (*party, error) {
	p, name := &party{client: sdk.NewClient(d.Player), pipes: make([][]*sdk.Pipe, pipes)}, "bench-"+rand.Text()[:8]
	return p, forEach(ctx, pipes, func(ctx context.Context, group int) error {
		request := gameserver.Request{Match: fmt.Sprint(name, "-", group), Region: d.Region}
		for member := range members {
			request.Members = append(request.Members, gameserver.Member{Player: strconv.Itoa(group*members + member), Pipe: "bench"})
		}
		tickets, err := d.Game.Tickets(ctx, request)
		if err != nil {
			return err
		}
		var joining errgroup.Group
		if !atOnce {
			joining.SetLimit(1) // and so the last to join knows all the others
		}
		p.pipes[group] = make([]*sdk.Pipe, members)
		for i, ticket := range tickets {
			joining.Go(func() error {
				return r.Join(func() (err error) {
					p.pipes[group][i], err = p.client.Join(ctx, ticket)
					return err
				})
			})
		}
		return joining.Wait()
	})
}

func (p *party) close() { _ = p.client.Close() } // what has not gone by now has been counted as lost

// Pipes is a number of equal pipes, in each of which the first few members speak to all the others.
type Pipes struct {
	Deployment
	Pipes, Members, Speakers int
	Rate, Size               int
	Delivery                 pipe.Delivery
}

// Run plays the pipes, and leaves them.
func (l Pipes) Run(ctx context.Context, r *Run) (Report, error) {
	var listening sync.WaitGroup
	defer listening.Wait()
	p, err := l.gather(ctx, r, l.Pipes, l.Members, l.Pipes == 1) // a lone pipe fills as when a match starts
	defer p.close()
	if err != nil {
		return Report{}, err
	}
	report, err := r.Play(ctx, l.speakers(ctx, r, p, &listening), l.Rate, l.Size)
	transports := map[string]bool{}
	for _, joined := range slices.Concat(p.pipes...) {
		stats := joined.Stats()
		if transports[stats.Transport] = true; stats.Sealed {
			report.Sealed++
		}
	}
	delete(transports, "") // a player who is reconnecting
	report.Transport = strings.Join(slices.Sorted(maps.Keys(transports)), " and ")
	return report, err
}

// speakers also starts every member listening.
func (l Pipes) speakers(ctx context.Context, r *Run, p *party, listening *sync.WaitGroup) (speakers []Speaker) {
	for group, members := range p.pipes {
		for member, joined := range members {
			listening.Go(func() { l.listen(ctx, r, group, joined) })
			if member < l.Speakers {
				speakers = append(speakers, Speaker{Group: group, Member: member, Listeners: l.Members - 1, Send: func(data []byte) error {
					return joined.SendMessage(ctx, sdk.Message{Data: data, Delivery: l.Delivery, NoWait: true})
				}})
			}
		}
	}
	return speakers
}

func (l Pipes) listen(ctx context.Context, r *Run, group int, member *sdk.Pipe) {
	ear, self := r.NewEar(group, l.Size), member.Self().Player
	for event := range member.Events(ctx) {
		switch event.Kind {
		case sdk.EventMessage:
			player, err := strconv.Atoi(event.From)
			if err != nil || event.From == self {
				player = -1
			}
			ear.Hear(player-group*l.Members, event.Data)
		case sdk.EventReconnecting, sdk.EventRefused:
			r.tally.fail(event.Err)
		}
	}
}
