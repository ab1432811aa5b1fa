package hub

import (
	"testing"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/pipe"
)

func TestStoredListsNeverGoBack(t *testing.T) {
	r := newRolesRig(t, map[string]pipe.Role{"alice": {Hearing: pipe.HearListed}})
	alice, bob := r.rogue("alice"), r.rogue("bob")
	apply := func(at uint64, speakers ...string) {
		r.hub.ApplyLists(r.now, r.match, grant.Lists{{Pipe: "p", Listener: "alice", Speakers: speakers, At: at}}, true)
		bob.say(pipe.Unreliable, 0)
	}
	apply(20)
	apply(10, "bob")
	alice.wantHeard("")
	if changes := r.hub.Changes(); len(changes[0].Lists) != 1 || changes[0].Lists[0].At != 20 {
		t.Errorf("a store that is behind was offered %+v", changes)
	}
	apply(30, "bob")
	alice.wantHeard("bob:1")
	if changes := r.hub.Changes(); changes[0].Lists != nil {
		t.Errorf("a store that agrees was offered %+v", changes)
	}

	// The match has been elsewhere, where its lists may have changed.
	r.match.Generation = 40
	r.rogue("carol")
	bob.say(pipe.Unreliable, 0)
	alice.wantHeard("")
}

func TestAStoreIsToldOfAListThatADirectorReplacedBeforeItWasRestored(t *testing.T) {
	r := newRolesRig(t, map[string]pipe.Role{"director": {Director: true, Hidden: true}})
	director := r.rogue("director")
	director.send(frame.Hearing{Channel: director.channel, Lists: []frame.List{{Listener: "alice", Speakers: []string{"carol"}}}})
	r.hub.ApplyLists(r.now, r.match, grant.Lists{{Pipe: "p", Listener: "alice", Speakers: []string{"bob"}, At: r.match.Generation - 1}}, true)
	if offered := r.hub.Changes()[0].Lists; len(offered) != 1 || len(offered[0].Speakers) != 0 {
		t.Errorf("the store was offered %+v, so the next relay would let alice hear bob", offered)
	}
}
