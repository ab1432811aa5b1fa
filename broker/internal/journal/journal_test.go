package journal

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/pipe"
)

var start = time.Unix(1_800_000_000, 0)

func on(run string, generation uint64) Placement {
	return Placement{Match: grant.Match{App: "a", Name: "m", Instance: "i", Generation: generation}, Run: run}
}

// entry is alice's in pipe p, at as many seconds as its serial.
func entry(serial uint64, kind grant.Kind, reason pipe.Reason, sent uint64) grant.Activity {
	at := start.Add(time.Duration(serial) * time.Second)
	return grant.Activity{
		Serial: serial, At: at, Since: at, Kind: kind, Grant: 1, Pipe: "p", Player: "alice", Reason: reason,
		New: grant.Bytes{Sent: sent}, Total: grant.Bytes{Sent: sent},
	}
}

func (j *Journal) take(from Placement, entries ...grant.Activity) bool {
	return j.Record(start, from, time.Minute, entries)
}

func expect(t *testing.T, j Journal, want ...string) {
	t.Helper()
	var got []string
	for _, event := range j.Made {
		line := string(event.Body.Type)
		if data := event.Body.Data; data.Totals != nil {
			line += fmt.Sprint(" ", data.Reason, " ", data.Seconds, "s ", data.BytesSent, "B")
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestRepeatedEntriesCountOnce(t *testing.T) {
	var j Journal
	entries := []grant.Activity{entry(1, grant.Joined, "", 0), entry(2, grant.Connected, "", 5), entry(3, grant.Left, pipe.ErrLeft, 2)}
	if !j.take(on("r", 1), entries[:2]...) || !j.take(on("r", 1), entries...) || j.take(on("r", 1), entries...) {
		t.Fatal("only new entries are a change")
	}
	expect(t, j, "match.started", "member.joined", "member.left left 2s 7B")
}

func TestADrainReadsTheSameWhicheverRelayReportsFirst(t *testing.T) {
	reports := []func(*Journal){
		func(j *Journal) { j.take(on("old", 1), entry(5, grant.Left, pipe.ErrMoved, 5)) },
		func(j *Journal) { j.take(on("new", 2), entry(5, grant.Joined, "", 0)) },
	}
	for first := range 2 {
		var j Journal
		j.take(on("old", 1), entry(1, grant.Joined, "", 0))
		reports[first](&j)
		reports[1-first](&j)
		j.take(on("new", 2), entry(9, grant.Left, pipe.ErrLeft, 2))
		expect(t, j, "match.started", "member.joined", "member.away", "match.moved", "member.returned", "member.left left 8s 7B")
	}
}

func TestALostJournalIsMadeAgainWithTheSameIDs(t *testing.T) {
	var lost, j Journal
	joins := []grant.Activity{entry(1, grant.Joined, "", 0), entry(2, grant.Joined, "", 0)}
	leaves := []grant.Activity{entry(8, grant.Left, pipe.ErrLeft, 1), entry(9, grant.Left, pipe.ErrLeft, 1)}
	joins[1].Pipe, leaves[1].Pipe = "q", "q"
	for i := range leaves {
		leaves[i].Since, leaves[i].Total.Sent = joins[i].At, 50
	}
	lost.take(on("r", 1), joins...)
	j.take(on("r", 1), leaves...)
	expect(t, j, "match.started", "member.joined", "member.left left 7s 50B", "member.joined", "member.left left 7s 50B")
	for was, is := range []int{0, 1, 3} {
		if lost.Made[was].ID != j.Made[is].ID {
			t.Errorf("event %d has a new id", was)
		}
	}
}

func TestThePlayersWhoLeftLongestAgoAreForgotten(t *testing.T) {
	var j Journal
	entries := []grant.Activity{entry(1, grant.Joined, "", 0)}
	for n := range uint64(MaxPlayers) {
		left := entry(2+n, grant.Left, pipe.ErrLeft, 1)
		left.Player = fmt.Sprint(n)
		entries = append(entries, left)
	}
	j.take(on("r", 1), entries...)
	usage, _ := j.Usage("")
	if players := usage.Players; len(players) != MaxPlayers || players[0].Player != "1" || players[MaxPlayers-1].Player != "alice" {
		t.Fatalf("got %d players, from %q", len(players), players[0].Player)
	}
}
