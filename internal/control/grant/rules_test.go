package grant

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/culvert/culvert/pipe"
)

func TestRulesOnEarlierAndLaterGrants(t *testing.T) {
	rules := Rules{}.Merge(Rules{List: []Rule{
		{Player: "kicked", Pipe: "red", Effect: Kick, At: 10},
		{Player: "muted", Effect: Send, At: 10},
		{Player: "muted", Pipe: "team", Effect: Send, Allow: true, At: 12},
		{Player: "deaf", Pipe: "red", Effect: Receive, Allow: true, At: 8},
		{Player: "deaf", Effect: Receive, At: 10},
		{Player: "unmuted", Pipe: "red", Effect: Send, At: 8},
		{Player: "unmuted", Pipe: "stage", Effect: Send, Allow: true, At: 8},
		{Player: "unmuted", Effect: Send, Allow: true, At: 10},
		{Player: "unmuted", Effect: Receive, Allow: true, At: 10},
	}})
	both, neither := pipe.Permissions{Send: true, Receive: true}, pipe.Permissions{}
	for _, test := range []struct {
		Grant
		void bool
		want pipe.Permissions
	}{
		{Grant{ID: 1, Player: "unmuted", Pipe: "red"}, false, neither},
		{Grant{ID: 1, Player: "unmuted", Pipe: "red", Permissions: both}, false, both},
		{Grant{ID: 1, Player: "unmuted", Pipe: "stage"}, false, pipe.Permissions{Send: true}},
		{Grant{ID: 9, Player: "kicked", Pipe: "red"}, true, neither},
		{Grant{ID: 9, Player: "kicked", Pipe: "blue"}, false, neither},
		{Grant{ID: 11, Player: "kicked", Pipe: "red"}, false, neither},
		{Grant{ID: 9, Player: "muted", Pipe: "red", Permissions: both}, false, pipe.Permissions{Receive: true}},
		{Grant{ID: 99, Player: "muted", Pipe: "red", Permissions: both}, false, pipe.Permissions{Receive: true}},
		{Grant{ID: 9, Player: "muted", Pipe: "team"}, false, pipe.Permissions{Send: true}},
		{Grant{ID: 99, Player: "muted", Pipe: "team"}, false, neither},
		{Grant{ID: 99, Player: "muted", Pipe: "team", Permissions: both}, false, both},
		{Grant{ID: 1, Player: "deaf", Pipe: "red", Permissions: both}, false, pipe.Permissions{Send: true}},
	} {
		if void, got := rules.Refusal(test.Grant) != nil, rules.Permissions(test.Grant); void != test.void || got != test.want {
			t.Errorf("%+v: void is %v, and the permissions %+v", test.Grant, void, got)
		}
	}
}

func TestMergeOrderDoesNotMatter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var copies []Rules
	for at := range uint64(200) {
		copies = append(copies, Rules{List: []Rule{{
			Player: fmt.Sprint(random.IntN(4)), Pipe: []string{"", "a"}[random.IntN(2)],
			Effect: []Effect{Kick, Send, Receive}[random.IntN(3)], Allow: random.IntN(2) == 0, At: at + 1,
		}}})
	}
	var want Rules
	for round := range 20 {
		var got Rules
		for _, i := range random.Perm(len(copies)) {
			got = got.Merge(copies[i]).Merge(got)
		}
		if round > 0 && !got.Equal(want) {
			t.Fatalf("got %v, and before that %v", got, want)
		}
		want = got
	}
}

func TestRulesAreBounded(t *testing.T) {
	now := time.Unix(2e9, 0)
	kicks := make([]Rule, MaxRules)
	for n := range kicks {
		kicks[n] = Rule{Player: fmt.Sprint(n), Effect: Kick}
	}
	full, err := Rules{}.With(Rise(now, 0), kicks...)
	if _, over := full.With(1, Rule{Player: "one more"}); err != nil || !errors.Is(over, pipe.ErrLimitReached) {
		t.Fatalf("got %v, then %v", err, over)
	}
	if !full.Pruned(now.Add(25*time.Hour)).Equal(full) || !full.Pruned(now.Add(27*time.Hour)).IsZero() {
		t.Fatal("kicks must last as long as grants, and little longer")
	}
}
