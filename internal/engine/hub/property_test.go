package hub

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

// model drives random joins, leaves, replacements, closes, blocks, messages and partial reads, and keeps its
// own account of who is owed what.
type model struct {
	*rig
	random   *rand.Rand
	clients  []*client
	seats    []*modelSeat // all there ever were
	messages []*message   // by number
	arrived  int
}

type client struct {
	*wire
	seats map[uint64]*modelSeat // by channel, until Ended is read
}

type modelSeat struct {
	client  *client
	pipe    string
	channel uint64
	member  *member
	present bool // in the model's own account
	blocked map[string]bool

	credit  int      // for sending
	unsent  []byte   // the rest of its unfinished message
	sending *message // which that is
	window  int      // what the hub may still send it
	owed    int
	joined  bool
	roster  map[uint64]string
	parts   map[uint64][]byte
	due     map[*modelSeat][]*message // the reliable messages it must get, by sender
}

type message struct {
	from    *modelSeat
	payload []byte
	to      map[*modelSeat]bool // those that may still get it
}

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

func (m *model) present(keep func(*modelSeat) bool) []*modelSeat {
	return slices.DeleteFunc(slices.Clone(m.seats), func(s *modelSeat) bool { return !s.present || !keep(s) })
}

func (m *model) step() {
	m.now = m.now.Add(time.Duration(m.random.IntN(5)) * time.Millisecond)
	op := m.random.IntN(100)
	if len(m.clients) < 5 {
		player := pick(m.random, []string{"a", "b", "c", "d"})
		m.clients = append(m.clients, &client{m.connect(player), map[uint64]*modelSeat{}})
	}
	c := pick(m.random, m.clients)
	seats := m.present(func(s *modelSeat) bool { return s.client == c && s.joined })
	switch {
	case op < 4:
		m.join(c, pick(m.random, []string{"x", "y"}))
	case op < 5:
		m.close(c)
	case op < 55 || len(seats) == 0:
		m.read(c, outbox.Budget{Unreliable: m.random.IntN(2000), Reliable: m.random.IntN(8000)})
	case op < 56:
		s := pick(m.random, seats)
		s.present = false
		c.send(frame.Leave{Channel: s.channel})
	case op < 60:
		s, player := pick(m.random, seats), pick(m.random, m.clients).player
		s.blocked[player] = op == 56
		c.send(frame.Block{Channel: s.channel, Blocked: s.blocked[player], Player: player})
	default:
		m.sendData(pick(m.random, seats), pipe.Delivery(max(0, m.random.IntN(5)-2)))
	}
}

func (m *model) join(c *client, name string) {
	for _, old := range m.seats {
		if old.pipe == name && old.client.player == c.player {
			old.present = false
			for _, other := range m.seats {
				delete(other.due, old) // a rejoin may cost the backlog of the join before
			}
		}
	}
	s := &modelSeat{
		client: c, pipe: name, present: true, window: frame.MinWindow * (1 + m.random.IntN(4)), blocked: map[string]bool{},
		roster: map[uint64]string{}, parts: map[uint64][]byte{}, due: map[*modelSeat][]*message{},
	}
	m.now = m.now.Add(joinInterval)
	c.send(c.nextJoin(name, s.window))
	s.channel, s.member = c.channel, c.conn.member(c.channel)
	c.seats[s.channel], m.seats = s, append(m.seats, s)
}

func (m *model) close(c *client) {
	c.conn.Close(m.now, pipe.ErrConnectionLost)
	for _, s := range c.seats {
		s.present = false
	}
	m.clients = slices.DeleteFunc(m.clients, func(other *client) bool { return other == c })
}

func (m *model) newMessage(from *modelSeat, size int) (*message, frame.Route) {
	msg := &message{from: from, payload: make([]byte, 4+size), to: map[*modelSeat]bool{}}
	for i := range msg.payload {
		msg.payload[i] = byte(i + len(m.messages))
	}
	binary.BigEndian.PutUint32(msg.payload, uint32(len(m.messages)))
	m.messages = append(m.messages, msg)

	var route frame.Route
	named := map[uint64]bool{}
	for range m.random.IntN(3) * 2 {
		number := from.member.number + uint64(m.random.IntN(7)) - min(3, from.member.number)
		route, named[number] = route.Add(number), true
	}
	for _, s := range m.present(func(s *modelSeat) bool { return s.pipe == from.pipe && s != from }) {
		msg.to[s] = !s.blocked[from.client.player] && (route == nil || named[s.member.number])
	}
	return msg, route
}

func (m *model) sendData(s *modelSeat, delivery pipe.Delivery) {
	data := frame.Data{Channel: s.channel, Delivery: delivery}
	if delivery != pipe.Reliable {
		var msg *message
		msg, data.Route = m.newMessage(s, m.random.IntN(900))
		data.Payload = msg.payload
		s.client.send(&data)
		return
	}
	size := min(1+m.random.IntN(6000), s.credit-frame.PartOverhead)
	if size <= 0 {
		return
	}
	if s.unsent == nil {
		s.sending, data.Route = m.newMessage(s, m.random.IntN(8000))
		s.unsent = s.sending.payload
	}
	if data.More = size < len(s.unsent); data.More {
		data.Payload, s.unsent = s.unsent[:size], s.unsent[size:]
	} else {
		data.Payload, s.unsent = s.unsent, nil
		for to, wanted := range s.sending.to {
			if wanted {
				to.due[s] = append(to.due[s], s.sending)
			}
		}
	}
	s.credit -= data.Cost()
	s.client.send(&data)
}

// read plays the client's side, and returns how many frames there were.
func (m *model) read(c *client, budget outbox.Budget) int {
	frames := c.read(budget)
	for _, f := range frames {
		s := c.seats[f.Channel()]
		switch {
		case f.Type == frame.TypeWelcome:
		case s == nil:
			m.Fatalf("frame %#02x came after its channel's end", f.Type)
		case f.Type == frame.TypeData:
			m.receive(s, must(frame.ParseData(f.Body)))
		default:
			m.control(s, f)
		}
	}
	for _, s := range c.seats {
		if s.owed > 0 && (budget == unlimited || m.random.IntN(2) == 0) {
			c.send(frame.Credit{Channel: s.channel, Bytes: uint64(s.owed)})
			s.window, s.owed = s.window+s.owed, 0
		}
	}
	return len(frames)
}

func (m *model) control(s *modelSeat, f frame.Frame) {
	switch f.Type {
	case frame.TypeJoined:
		s.joined, s.credit = true, int(must(frame.ParseJoined(f.Body)).Window)
	case frame.TypeCredit:
		if s.credit += int(must(frame.ParseCredit(f.Body)).Bytes); s.credit > share {
			m.Fatalf("credit has grown to %d", s.credit)
		}
	case frame.TypeMemberJoined:
		joined := must(frame.ParseMemberJoined(f.Body))
		if slices.Contains(slices.Collect(maps.Values(s.roster)), joined.Player) {
			m.Fatalf("%s joined twice with no leave between", joined.Player)
		}
		s.roster[joined.Member] = joined.Player
	case frame.TypeMemberLeft:
		left := must(frame.ParseMemberLeft(f.Body))
		if s.roster[left.Member] == "" {
			m.Fatalf("member %d left without joining", left.Member)
		}
		delete(s.roster, left.Member)
	case frame.TypeEnded:
		if s.present {
			m.Fatalf("a member lost its pipe: %v", must(frame.ParseEnded(f.Body)).Cause)
		}
		delete(s.client.seats, s.channel)
	default:
		m.Fatalf("unexpected frame %#02x", f.Type)
	}
}

func (m *model) receive(s *modelSeat, data frame.Data) {
	from, _ := data.Route.Next()
	if !s.joined || s.roster[from] == "" {
		m.Fatalf("data came from member %d, who is not on the roster", from)
	}
	payload := data.Payload
	if data.Delivery == pipe.Reliable {
		if s.window, s.owed = s.window-data.Cost(), s.owed+data.Cost(); s.window < 0 {
			m.Fatal("the hub sent beyond its credit")
		}
		if s.parts[from] = append(s.parts[from], payload...); data.More {
			return
		}
		payload, s.parts[from] = s.parts[from], nil
	}
	msg := m.messages[binary.BigEndian.Uint32(payload)]
	if !bytes.Equal(payload, msg.payload) || msg.from.client.player != s.roster[from] || !msg.to[s] {
		m.Fatal("a message was damaged, doubled, misattributed or sent to the wrong member")
	}
	msg.to[s] = false
	m.arrived++
	if due := s.due[msg.from]; data.Delivery == pipe.Reliable && len(due) > 0 {
		if due[0] != msg {
			m.Fatal("a reliable message was lost or overtaken")
		}
		s.due[msg.from] = due[1:]
	}
}

// settle reads everything, after which nothing may be owed and every roster must be true.
func (m *model) settle() {
	for quiet := 0; quiet < 2; quiet++ {
		for _, c := range m.clients {
			if m.read(c, unlimited) > 0 {
				quiet = -1
			}
		}
	}
	for _, s := range m.seats {
		if s.member.meter.held != 0 {
			m.Fatalf("%d bytes are still charged to a sender", s.member.meter.held)
		}
		if !s.present {
			if slices.Contains(m.clients, s.client) && s.client.seats[s.channel] != nil {
				m.Fatal("a member that has gone was never told")
			}
			continue
		}
		want := map[uint64]string{}
		for _, other := range m.present(func(other *modelSeat) bool { return other.pipe == s.pipe && other != s }) {
			want[other.member.number] = other.client.player
		}
		if !maps.Equal(s.roster, want) || s.credit < share*3/4 {
			m.Fatalf("the roster is %v, want %v; the credit is %d", s.roster, want, s.credit)
		}
		for _, due := range s.due {
			if len(due) > 0 {
				m.Fatalf("%d reliable messages never came", len(due))
			}
		}
	}
}

func TestRandomHistories(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{rig: newRig(t), random: rand.New(rand.NewPCG(seed, 0))}
			for step := range 2000 {
				if m.step(); step%500 == 499 {
					m.settle()
				}
			}
			for len(m.clients) > 0 {
				m.close(m.clients[0])
			}
			m.settle()
			if len(m.hub.matches) > 0 || m.hub.Queued() != 0 || m.arrived < 50 {
				t.Fatalf("%d matches and %d bytes are left, and %d messages arrived",
					len(m.hub.matches), m.hub.Queued(), m.arrived)
			}
		})
	}
}
