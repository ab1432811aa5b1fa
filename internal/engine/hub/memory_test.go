package hub

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/limit"
	"github.com/culvert/culvert/pipe"
)

const budget = 8 << 20

func (r *rig) limit(limits Limits) *limit.Refusals {
	refusals := limit.NewRefusals()
	limits.Refused = refusals.Count
	r.hub.limits = limits.filled()
	return refusals
}

// stall makes a pipe whose receiver never reads, and whose sender has yet to use its credit.
func (r *rig) stall(name string) (sender, receiver *wire) {
	return r.connect("from " + name).join(name), r.connect("to " + name).join(name)
}

// spend uses a member's first credit, which comes to about 245 KiB of memory.
func (w *wire) spend(channel uint64) error {
	for range 15 {
		if err := w.try(&frame.Data{Channel: channel, Payload: make([]byte, 16_000)}); err != nil {
			return err
		}
	}
	return nil
}

func (w *wire) mustSpend() {
	w.Helper()
	if err := w.spend(1); err != nil {
		w.Fatal(err)
	}
	w.now = w.now.Add(100 * time.Millisecond)
}

func (w *wire) credit() (bytes uint64) {
	for _, f := range w.read(unlimited) {
		if f.Type == frame.TypeCredit {
			bytes += must(frame.ParseCredit(f.Body)).Bytes
		}
	}
	return bytes
}

func TestAFillingHubRefusesThenSqueezesThenSheds(t *testing.T) {
	r := newRig(t)
	refusals := r.limit(Limits{QueuedBytes: budget})
	alice, bob := r.stall("healthy")
	var senders, receivers []*wire
	for n := range 60 {
		sender, receiver := r.stall(fmt.Sprint(n))
		senders, receivers = append(senders, sender), append(receivers, receiver)
	}
	fillTo := func(bytes int) {
		for ; r.hub.Queued() < bytes; senders = senders[1:] {
			senders[0].mustSpend()
		}
	}

	fillTo(budget / 2)
	alice.mustSpend()
	if bob.read(unlimited); alice.credit() < 200_000 {
		t.Error("a hub that is half full held back credit")
	}

	fillTo(budget * 7 / 8)
	r.connect("newcomer").join("healthy").wantLast(frame.TypeEnded, pipe.ErrLimitReached)
	bob = r.connect(bob.player).join("healthy")
	alice.mustSpend()
	if bob.read(unlimited); alice.credit() > smallestWindow {
		t.Error("a hub that is nearly full gave a whole window")
	}

	for _, sender := range senders {
		if sender.mustSpend(); r.hub.Queued() > budget {
			t.Fatalf("the hub holds %d", r.hub.Queued())
		}
	}
	receivers[0].wantLast(frame.TypeEnded, pipe.ErrSlowReceiver)
	if bob.conn.member(1) == nil || receivers[59].conn.member(1) == nil || refusals.ByLabel()["max_queued_bytes"] < 20 {
		t.Errorf("the wrong members were shed: %v", refusals.ByLabel())
	}

	for _, receiver := range receivers {
		receiver.read(unlimited)
	}
	must(alice.conn.Tick(r.now))
	if alice.credit() < 200_000 || r.hub.Queued() != 0 {
		t.Errorf("the window stayed small, with %d queued", r.hub.Queued())
	}
}

func TestOneAppsBacklogCostsAnotherNothing(t *testing.T) {
	r := newRig(t)
	r.limit(Limits{QueuedBytes: budget})
	r.match.App, r.match.Instance = "other", "2"
	alice, slowBob := r.stall("chat")
	alice.mustSpend()
	r.match = theMatch
	var senders []*wire
	for n := range 60 {
		sender, _ := r.stall(fmt.Sprint(n))
		senders = append(senders, sender)
	}
	for _, sender := range senders {
		sender.mustSpend()
	}

	r.match.App, r.match.Instance = "other", "2"
	if r.connect("carol").join("chat").conn.member(1) == nil || slowBob.conn.member(1) == nil {
		t.Fatal("the other app was refused, or lost a member")
	}
	if slowBob.read(unlimited); alice.credit() < 200_000 {
		t.Error("the other app was highPressure")
	}
}

func TestAConnectionThatQueuesTooMuchIsClosed(t *testing.T) {
	r := newRig(t)
	r.limit(Limits{QueuedBytesPerConnection: 1 << 20})
	hoarder := r.connect("hoarder")
	for n := range 5 {
		r.connect("stalled").join(fmt.Sprint(n))
		err := hoarder.join(fmt.Sprint(n)).spend(hoarder.channel)
		if (err != nil) != (n == 4) || err != nil && !strings.Contains(err.Error(), "--max-queued-bytes-per-connection") {
			t.Fatalf("pipe %d: %v", n, err)
		}
	}
}

// upload is a stream whose sender uses all its credit.
type upload struct {
	from, to *wire
	id       uint64
	credit   int
}

func startUpload(from, to *wire, id uint64) *upload {
	from.send(frame.StreamOpen{Channel: 1, Stream: id, Member: to.conn.member(1).number, Label: "map"})
	to.read(unlimited)
	to.send(frame.Stream{Type: frame.TypeStreamAccept, Stream: 2})
	return &upload{from: from, to: to, id: id}
}

func (u *upload) push() {
	for _, f := range u.from.read(unlimited) {
		if f.Type == frame.TypeStreamCredit {
			u.credit += int(must(frame.ParseStream(f)).Credit)
		}
	}
	part := frame.Data{Payload: make([]byte, 8000)}
	for ; u.credit >= part.Cost(); u.credit -= part.Cost() {
		u.from.send(frame.Stream{Type: frame.TypeStreamData, Stream: u.id, Payload: part.Payload})
	}
}

func TestSlowDownloadsKeepNoNewcomerOut(t *testing.T) {
	r := newRig(t)
	r.limit(Limits{QueuedBytes: budget})
	var uploads []*upload
	for n := range 30 {
		from, to := r.stall(fmt.Sprint(n))
		if to.conn.member(1) == nil {
			t.Fatalf("a newcomer was refused beside %d downloads", n)
		}
		uploads = append(uploads, startUpload(from, to, 1))
		for _, u := range uploads {
			u.to.send(frame.Stream{Type: frame.TypeStreamCredit, Stream: 2, Credit: 20_000})
			u.to.read(unlimited)
			u.push()
		}
	}
}

func TestAHostCanFillEveryStreamWithinItsLimit(t *testing.T) {
	r := newRig(t)
	r.limit(Limits{QueuedBytesPerConnection: 4 << 20})
	host := r.connect("host").join("lobby")
	var uploads []*upload
	for n := range MaxStreams {
		u := startUpload(host, r.connect(fmt.Sprint(n)).join("lobby"), uint64(2*n+1))
		u.credit = r.hub.limits.streamWindow() // all credit comes before any data
		uploads = append(uploads, u)
	}
	host.read(unlimited)
	for _, u := range uploads {
		u.push()
	}
	if held := r.hub.Queued(); held < 1<<20 || held > 4<<20 {
		t.Errorf("the hub holds %d", held)
	}
}

func TestASenderPaysOnlyForTheRecipientsThatAreBehind(t *testing.T) {
	r := newRig(t)
	sender, _ := r.stall("crowd")
	var readers []*wire
	for n := range 100 {
		readers = append(readers, r.connect(fmt.Sprint(n)).join("crowd"))
	}
	sender.send(&frame.Data{Channel: 1, Payload: []byte("hi")})
	forAll := sender.conn.sent.Held()
	for _, reader := range readers {
		reader.read(unlimited)
	}
	if forOne := sender.conn.sent.Held(); forOne == 0 || forOne > forAll/10 {
		t.Errorf("it was charged %d for all, and %d for one", forAll, forOne)
	}
}

func TestAStrangerCannotHaveRefusalsQueued(t *testing.T) {
	err := newRig(t).connect("stranger").try(frame.StreamOpen{Channel: 1, Stream: 1, Member: 2, Label: "map"})
	if !errors.Is(err, pipe.ErrProtocol) {
		t.Errorf("got %v", err)
	}
}

func TestUnreadRefusalsCountAgainstTheirApp(t *testing.T) {
	r := newRig(t)
	alice, _ := r.stall("chat")
	for range 2000 {
		alice.send(frame.StreamOpen{Channel: 9, Stream: 1, Member: 2, Label: "map"})
	}
	if held := alice.conn.sent.Parent.Held(); held < 50_000 {
		t.Errorf("the app was charged %d", held)
	}
}

func TestAnUnfinishedMessageIsFreedAndNeverDelivered(t *testing.T) {
	r := newRig(t)
	alice, bob := r.stall("video")
	part := frame.Data{Channel: 1, Delivery: pipe.Unreliable, Large: true, More: true, Seq: 1, Payload: make([]byte, 16_000)}
	alice.send(&part)
	held := r.hub.Queued()
	r.now = r.now.Add(assemblyLife)
	if must(alice.conn.Tick(r.now)); held < 16_000-uncountedBytes || r.hub.Queued() != 0 {
		t.Fatalf("the hub held %d, and then %d", held, r.hub.Queued())
	}
	bob.read(unlimited)
	part.More = false
	if alice.send(&part); len(bob.read(unlimited)) != 0 {
		t.Fatal("the end of a message was delivered without its start")
	}
	part.Seq++
	if alice.send(&part); len(bob.read(unlimited)) != 1 {
		t.Error("the next message was lost")
	}
}
