package hub

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/pipe"
)

// rogue is a client that obeys the wire format and no other rule. It checks that what it is sent makes sense.
type rogue struct {
	*wire
	token      string
	joined     frame.Joined
	roster     map[uint64]frame.MemberJoined // by id
	received   uint64
	broadcasts uint64
	sent       uint64
	heard      []frame.Data
	frames     []frame.Type
}

func newRolesRig(t testing.TB, roles map[string]pipe.Role) *rig {
	r := newRig(t)
	r.capabilities, r.roles = frame.Capabilities, roles
	return r
}

func (r *rig) rogue(player string) *rogue {
	a := &rogue{wire: r.connect(player)}
	a.token = a.nextJoin("p", 0).Token
	a.rejoin(false)
	return a
}

func (a *rogue) rejoin(resuming bool) {
	a.channel++
	join := frame.Join{Channel: a.channel, Window: 1 << 28, Token: a.token}
	if a.roster = map[uint64]frame.MemberJoined{}; resuming {
		join.Membership, join.Received, join.Broadcasts = a.joined.Membership, a.received, a.broadcasts
	}
	a.send(join)
	a.listen()
}

func (a *rogue) listen() {
	a.Helper()
	for frames := a.read(unlimited); len(frames) > 0; frames = a.read(unlimited) {
		for _, f := range frames {
			a.frames = append(a.frames, f.Type)
			a.take(f)
		}
	}
}

func (a *rogue) take(f frame.Frame) {
	switch f.Type {
	case frame.TypeJoined:
		before := a.joined.Membership
		if a.joined = must(frame.ParseJoined(f.Body)); a.joined.Membership != before {
			a.received = 0
		}
	case frame.TypeMemberJoined:
		intro := must(frame.ParseMemberJoined(f.Body))
		if known, ok := a.known(intro.Player); ok && known.ID != intro.ID {
			a.Fatalf("%s was told of %s twice", a.player, intro.Player)
		}
		a.roster[intro.ID] = intro
	case frame.TypeMemberLeft:
		delete(a.roster, must(frame.ParseMemberLeft(f.Body)).Member)
	case frame.TypeMemberAway:
		intro := a.roster[must(frame.ParseMemberAway(f.Body)).ID]
		intro.Away = true
		a.roster[intro.ID] = intro
	case frame.TypePermitted:
		if change := must(frame.ParsePermitted(f.Body)); change.Member != a.joined.ID {
			intro := a.roster[change.Member]
			intro.Permissions = change.Permissions
			a.roster[intro.ID] = intro
		}
	case frame.TypeData:
		data := must(frame.ParseData(slices.Clone(f.Body)))
		if data.Delivery == pipe.Reliable && !data.More {
			a.received++
		}
		if len(data.Route) > 0 && data.Delivery == pipe.Reliable {
			if id, _ := data.Route.Next(); a.roster[id].ID == 0 {
				a.Fatalf("%s got reliable data from id %d, which it does not know", a.player, id)
			}
		}
		a.heard = append(a.heard, data)
	}
}

func (a *rogue) known(player string) (frame.MemberJoined, bool) {
	for _, intro := range a.roster {
		if intro.Player == player {
			return intro, true
		}
	}
	return frame.MemberJoined{}, false
}

// say sends its own name. With no route it is a broadcast.
func (a *rogue) say(delivery pipe.Delivery, level uint8, to ...uint64) {
	data := frame.Data{Channel: a.channel, Delivery: delivery, Level: level, Payload: []byte(a.player), Counted: len(to) > 0}
	a.sent++
	for _, name := range to {
		data.Route = data.Route.Add(name).Add(a.sent)
	}
	if data.Seq = a.sent; delivery == pipe.Reliable && len(to) == 0 {
		a.broadcasts += frame.NumberStep
		data.Seq = a.broadcasts
	}
	a.send(&data)
}

// hears takes what has come, as "sender:number".
func (a *rogue) hears() string {
	a.listen()
	var words []string
	for _, data := range a.heard {
		words = append(words, fmt.Sprintf("%s:%d", data.Payload, data.Seq))
	}
	a.heard = nil
	return strings.Join(words, " ")
}

func (a *rogue) wantHeard(want string) {
	a.Helper()
	if got := a.hears(); got != want {
		a.Fatalf("%s heard %q, want %q", a.player, got, want)
	}
}

func (r *rig) setList(listener string, speakers ...string) {
	r.tokens++
	r.hub.ApplyLists(r.now, r.match, grant.Lists{{Pipe: "p", Listener: listener, Speakers: speakers, At: r.match.Generation + uint64(r.tokens)}}, false)
}

func TestNobodyIsSentAFrameBecauseOfAMemberThatItMayNotSee(t *testing.T) {
	players := []string{"all", "listed1", "listed2", "listed3", "caster", "spy", "ghost"}
	for seed := range uint64(40) {
		roles := map[string]pipe.Role{
			"listed1": {Hearing: pipe.HearListed}, "listed2": {Hearing: pipe.HearListed}, "listed3": {Hearing: pipe.HearListed},
			"caster": {Hearing: pipe.HearEverything}, "spy": {Hidden: true, Hearing: pipe.HearEverything}, "ghost": {Hidden: true},
		}
		r, random := newRolesRig(t, roles), rand.New(rand.NewPCG(seed, 0))
		lists, rogues, cut := map[string][]string{}, map[string]*rogue{}, map[string]bool{}
		sees := func(listener, other string) bool {
			return !roles[other].Hidden && (roles[listener].Hearing != pipe.HearListed || slices.Contains(lists[listener], other))
		}
		settle := func() {
			for range 2 {
				r.now = r.now.Add(300 * time.Millisecond)
				for _, player := range players {
					if a := rogues[player]; a != nil && !cut[player] {
						a.listen()
					}
				}
			}
		}
		for range 300 {
			player := players[random.IntN(len(players))]
			a := rogues[player]
			for _, other := range rogues {
				other.frames, other.heard = nil, nil
			}
			guess := func() uint64 {
				return uint64(random.IntN(2))*firstHiddenNumber + uint64(random.IntN(int(r.hub.accepted.Load())+1))
			}
			switch choice := random.IntN(12); {
			case a == nil:
				rogues[player] = r.rogue(player)
			case choice < 2:
				lists[player] = slices.DeleteFunc(slices.Clone(players), func(string) bool { return random.IntN(2) == 0 })
				r.setList(player, lists[player]...)
				player = "list of " + player
			case cut[player]:
				cut[player], a.wire = false, r.connect(player)
				a.rejoin(true)
			case choice == 2:
				a.conn.Close(r.now, pipe.ErrConnectionLost)
				cut[player] = true
			case choice == 3:
				a.conn.Close(r.now, pipe.ErrLeft)
				delete(rogues, player)
			case choice == 4:
				_ = r.hub.AddRules(r.now, r.match, grant.Rule{Player: player, Effect: grant.Send, Allow: random.IntN(3) > 0})
			case choice == 5:
				a.send(frame.Ack{Channel: a.channel, Received: a.received})
			case choice == 6:
				a.sent++
				a.send(frame.StreamOpen{Channel: a.channel, Stream: 2*a.sent + 1, Member: guess(), Label: "x"})
				settle()
				a.send(frame.Stream{Type: frame.TypeStreamClose, Stream: 2*a.sent + 1, Cause: &pipe.Error{Reason: pipe.ErrRefused}})
			case choice < 9:
				a.say(pipe.Delivery(random.IntN(3)), 0)
			default:
				a.say(pipe.Delivery(random.IntN(3)), 0, guess(), guess(), guess())
			}
			settle()
			for name, other := range rogues {
				listOwner, isList := strings.CutPrefix(player, "list of ")
				if name != listOwner && len(other.frames) > 0 && (isList || !sees(name, player)) {
					t.Fatalf("seed %d: %s got frames %x because of %s", seed, name, other.frames, player)
				}
				for _, third := range players {
					intro, known := other.known(third)
					if present := rogues[third] != nil; !cut[name] && third != name && !other.conn.member(other.channel).out.Holds(third) && (roles[third].Hidden && known ||
						sees(name, third) && (known != present || known && intro.Away != cut[third])) {
						t.Fatalf("seed %d: after %s, %s has %+v for %s", seed, player, name, intro, third)
					}
				}
			}
		}
	}
}

func TestAListLeavesNoGapInTheNumbersAndFailsClosed(t *testing.T) {
	r := newRolesRig(t, map[string]pipe.Role{"alice": {Hearing: pipe.HearListed}, "bob": {Metadata: "<red>"}})
	alice, bob := r.rogue("alice"), r.rogue("bob")
	for _, list := range [][]string{nil, {"bob"}, {"carol"}, {"bob"}} {
		r.setList("alice", list...)
		bob.say(pipe.Sequenced, 0)
		bob.say(pipe.Sequenced, 0)
	}
	alice.wantHeard("bob:1 bob:2 bob:3 bob:4")
	if intro, _ := alice.known("bob"); intro.Metadata != "<red>" || !intro.NoReplay {
		t.Fatalf("alice was told %+v", intro)
	}
}

func TestAListedSenderIsNotAcknowledgedByOneOffItsList(t *testing.T) {
	r := newRolesRig(t, map[string]pipe.Role{"alice": {Hearing: pipe.HearListed}})
	alice, bob := r.rogue("alice"), r.rogue("bob")
	alice.say(pipe.Reliable, 0)
	bob.wantHeard("alice:2")
	r.now = r.now.Add(time.Second)
	alice.listen()
	bob.send(frame.Ack{Channel: bob.channel, Received: 1})
	r.now = r.now.Add(time.Second)
	if frames := alice.read(unlimited); len(frames) > 0 {
		t.Fatalf("alice got %v", frames)
	}
}

func TestARecipientThatGoesOffTheListKeepsItsMessagesAndHoldsNoCredit(t *testing.T) {
	r := newRolesRig(t, map[string]pipe.Role{"alice": {Hearing: pipe.HearListed}})
	alice, bob, carol := r.rogue("alice"), r.rogue("bob"), r.rogue("carol")
	r.setList("alice", "bob", "carol")
	const sent = 260 // bob is then far enough behind to pace her
	for seq := range uint64(sent) {
		alice.send(&frame.Data{Channel: alice.channel, Seq: 2 * (seq + 1), More: seq == sent-1, Payload: make([]byte, frame.MaxPartSize)})
		carol.listen()
		carol.send(frame.Ack{Channel: carol.channel, Received: carol.received})
	}
	r.setList("alice")
	alice.send(&frame.Data{Channel: alice.channel, Payload: []byte("end")})
	r.now = r.now.Add(time.Second)
	alice.listen()
	for _, a := range []*rogue{bob, bob, carol} {
		a.listen()
		a.send(frame.Ack{Channel: a.channel, Received: a.received})
	}
	r.now = r.now.Add(time.Second)
	if frames := alice.read(unlimited); len(frames) > 0 || bob.received != sent || alice.conn.sent.Parent.Held() > modestUse {
		t.Fatalf("alice got %v, bob has %d messages, and %d bytes are held", frames, bob.received, alice.conn.sent.Parent.Held())
	}
}

func TestOnlyThoseThatAListenerMayHearAreAmongItsLoudest(t *testing.T) {
	r := newRolesRig(t, map[string]pipe.Role{"alice": {Hearing: pipe.HearListed, Loudest: 1}})
	alice, bob, carol := r.rogue("alice"), r.rogue("bob"), r.rogue("carol")
	r.setList("alice", "bob", "carol")
	bob.say(pipe.Unreliable, 120)
	alice.wantHeard("bob:1")
	r.setList("alice", "carol")
	bob.say(pipe.Unreliable, 120)
	carol.say(pipe.Unreliable, 60)
	alice.wantHeard("carol:1")

	r.setList("alice", "bob", "carol")
	bob.say(pipe.Unreliable, 120)
	alice.wantHeard("bob:2")
	r.now = r.now.Add(2 * speakerHold)
	bob.say(pipe.Unreliable, 120, carol.joined.Member)
	carol.say(pipe.Unreliable, 60)
	alice.wantHeard("carol:2")
}

func TestTablesAreChargedToTheRelaysMemory(t *testing.T) {
	r := newRolesRig(t, map[string]pipe.Role{"director": {Director: true}})
	r.hub.limits.QueuedBytes = 256 << 10
	var speakers []string
	for i := range pipe.MaxHeard {
		speakers = append(speakers, fmt.Sprintf("%0100d", i))
	}
	director := r.rogue("director")
	for i := range 10 {
		director.send(frame.Hearing{Channel: director.channel, Lists: []frame.List{{Listener: fmt.Sprint(i), Speakers: speakers}}})
	}
	director.wantLast(frame.TypeRefused, pipe.ErrLimitReached)
	director.conn.Close(r.now, pipe.ErrLeft)
	for name, end := range map[string]func(){
		"an eviction": func() { r.hub.Evict(r.now, r.match, pipe.ErrMatchEnded.Errorf("over")) },
		"time":        func() { r.hub.Apply(r.now.Add(2*rulesLifetime), grant.Match{Instance: "other"}, grant.Rules{}) },
	} {
		r.setList("alice", speakers...)
		held := r.hub.Queued()
		if end(); held < pipe.HearingSize("alice", speakers) || r.hub.Queued() != 0 {
			t.Fatalf("%d bytes were held, and %d after %s", held, r.hub.Queued(), name)
		}
	}
}

func TestASpectatorOverhearsEachMessageOnceAndLeavesNoTrace(t *testing.T) {
	r := newRolesRig(t, map[string]pipe.Role{"spy": {Hidden: true, Hearing: pipe.HearEverything}, "ghost": {Hidden: true}})
	alice, spy, ghost, bob := r.rogue("alice"), r.rogue("spy"), r.rogue("ghost"), r.rogue("bob")
	if bob.joined.Member != alice.joined.Member+1 || spy.joined.Permissions.Send || !spy.joined.Hidden {
		t.Fatalf("bob joined as %+v, and the spy as %+v", bob.joined, spy.joined)
	}
	whisper := frame.Data{Channel: alice.channel, Delivery: pipe.Unreliable, Counted: true, Seq: 1, Payload: []byte("w")}
	for _, stretch := range []uint64{99, bob.joined.Member} {
		whisper.Route = frame.Route(nil).Add(stretch).Add(1)
		alice.send(&whisper)
	}
	alice.send(&frame.Data{Channel: alice.channel, Delivery: pipe.Unreliable, Counted: true, Open: true, Seq: 2, Broadcasts: 1, Payload: []byte("b")})
	alice.say(pipe.Reliable, 0, bob.joined.ID)
	spy.wantHeard("w:1 b:2 alice:0")
	ghost.wantHeard("b:1")
	bob.wantHeard("w:1 alice:1")
}

func TestAWhisperPassedOffAsARepeatIsAGapForASpectator(t *testing.T) {
	r := newRolesRig(t, map[string]pipe.Role{"spy": {Hidden: true, Hearing: pipe.HearEverything}})
	bob, spy, cheat := r.rogue("bob"), r.rogue("spy"), r.rogue("cheat")
	cheat.joined.Membership++
	cheat.rejoin(true)
	spy.hears()
	cheat.say(pipe.Reliable, 0, bob.joined.ID)
	bob.wantHeard("cheat:1")
	if spy.listen(); len(spy.heard) != 1 || !spy.heard[0].Notice {
		t.Fatalf("the spy got %+v", spy.heard)
	}
}

func TestASpectatorThatIsFarBehindGetsAGapAndSlowsNobody(t *testing.T) {
	r := newRolesRig(t, map[string]pipe.Role{"spy": {Hidden: true}})
	alice, spy := r.rogue("alice"), r.rogue("spy")
	for seq := range uint64(400) {
		alice.send(&frame.Data{Channel: alice.channel, Seq: 2 * (seq + 1), Payload: make([]byte, frame.MaxPartSize)}) // it fails without credit
	}
	spy.listen()
	if gaps := slices.DeleteFunc(slices.Clone(spy.heard), func(d frame.Data) bool { return !d.Notice }); len(gaps) != 1 || len(spy.heard) > 130 {
		t.Fatalf("the spy got %d messages and %d gaps", len(spy.heard), len(gaps))
	}
}

func TestHearingChangesInPlace(t *testing.T) {
	r := newRolesRig(t, map[string]pipe.Role{"dead": {Hearing: pipe.HearListed}})
	dead, bob, carol := r.rogue("dead"), r.rogue("bob"), r.rogue("carol")
	r.capabilities &^= frame.CanHaveRoles
	old := r.rogue("old")
	for player, hearing := range map[string]pipe.Hearing{"dead": pipe.HearEverything, "carol": pipe.HearListed, "old": pipe.HearListed} {
		if err := r.hub.AddRules(r.now, r.match, grant.Rule{Player: player, Pipe: "p", Effect: grant.Hear, Hearing: hearing}); err != nil {
			t.Fatal(err)
		}
	}
	old.wantLast(frame.TypeEnded, pipe.ErrUnsupportedVersion)
	bob.say(pipe.Reliable, 0, carol.joined.ID)
	dead.wantHeard("bob:0")
	carol.wantHeard("")
}

func TestOnlyADirectorWritesTheTableAndWithinItsLimits(t *testing.T) {
	r := newRolesRig(t, map[string]pipe.Role{"alice": {Hearing: pipe.HearListed}, "director": {Director: true, Hidden: true}})
	alice, bob, director := r.rogue("alice"), r.rogue("bob"), r.rogue("director")
	write := func(a *rogue, listener string, speakers ...string) {
		a.send(frame.Hearing{Channel: a.channel, Lists: []frame.List{{Listener: listener, Speakers: speakers}}})
	}
	write(bob, "alice", "bob")
	bob.wantLast(frame.TypeRefused, pipe.ErrNotPermitted)
	bob.say(pipe.Unreliable, 0)
	write(director, "alice", "bob")
	r.hub.ApplyLists(r.now, r.match, grant.Lists{{Pipe: "p", Listener: "alice", At: 1}}, true)
	bob.say(pipe.Unreliable, 0)
	alice.wantHeard("bob:1")

	director.listen()
	long := slices.Repeat([]string{strings.Repeat("x", 128)}, pipe.MaxHeard)
	for i := range 20 {
		write(director, fmt.Sprint("absent", i), long...)
	}
	director.wantLast(frame.TypeRefused, pipe.ErrLimitReached)
	r.now = r.now.Add(time.Minute)
	for range 160 {
		write(director, "absent0", long...)
	}
	director.wantLast(frame.TypeRefused, pipe.ErrRateLimited)
}

// crowd has each speaker send its level 50 times a second, and returns the share of each one's frames that were heard.
func crowd(t *testing.T, span time.Duration, levels map[string]func(elapsed time.Duration) uint8) map[string]float64 {
	r := newRolesRig(t, map[string]pipe.Role{"listener": {Loudest: 2}})
	listener, speakers, shares := r.rogue("listener"), map[string]*rogue{}, map[string]float64{}
	for name := range levels {
		speakers[name] = r.rogue(name)
	}
	for began := r.now; r.now.Sub(began) < span; r.now = r.now.Add(20 * time.Millisecond) {
		for _, name := range slices.Sorted(maps.Keys(levels)) {
			if level := levels[name](r.now.Sub(began)); level > 0 {
				speakers[name].say(pipe.Unreliable, level)
			}
		}
		listener.listen()
	}
	for _, data := range listener.heard {
		if shares[string(data.Payload)]++; float64(data.Seq) != shares[string(data.Payload)] || data.Level != 0 {
			t.Fatalf("the listener got %+v, after %v", data, shares)
		}
	}
	for name := range shares {
		shares[name] /= float64(speakers[name].sent)
	}
	return shares
}

func TestTheLoudest(t *testing.T) {
	type levels = map[string]func(time.Duration) uint8
	steady := func(level uint8) func(time.Duration) uint8 { return func(time.Duration) uint8 { return level } }
	inBursts := func(level uint8, talk, period time.Duration) func(time.Duration) uint8 {
		return func(elapsed time.Duration) uint8 {
			if elapsed%period >= talk {
				return 0
			}
			return level
		}
	}
	if got := crowd(t, 3*time.Second, levels{"a": steady(40), "b": steady(60), "c": steady(80), "d": steady(100)}); got["c"] < 1 || got["d"] < 1 || got["a"]+got["b"] > 0.02 {
		t.Errorf("of four steady speakers: %v", got)
	}
	if got := crowd(t, 4*time.Second, levels{"a": steady(100), "b": inBursts(90, 600*time.Millisecond, time.Second), "c": steady(70)}); got["b"] < 1 || got["c"] > 0 {
		t.Errorf("beside a speaker who pauses: %v", got)
	}
	if got := crowd(t, time.Minute, levels{"a": steady(127), "b": steady(127), "c": inBursts(80, 3*time.Second, 10*time.Second)}); got["c"] < 0.75 {
		t.Errorf("beside two constant shouts: %v", got)
	}
}
