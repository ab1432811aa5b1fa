package guestlist_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk/internal/guestlist"
)

const ttl, day = time.Minute, 24 * time.Hour

type list struct {
	*testing.T
	guests guestlist.List
}

func withList(t *testing.T, test func(l *list)) {
	synctest.Test(t, func(t *testing.T) { test(&list{T: t}) })
}

func (l *list) add(token string) {
	l.Helper()
	if err := l.guests.Add(time.Now(), token, grant.Grant{Player: "bob"}, ttl); err != nil {
		l.Fatal(err)
	}
}

func (l *list) verify(token string, want error) grant.Pass {
	l.Helper()
	pass, err := l.guests.Verify(l.Context(), token)
	if !errors.Is(err, want) {
		l.Fatalf("%s: got %v, want %v", token, err, want)
	}
	return pass
}

func TestUnusedTokenExpiresStaysDeadForADayAndIsThenForgotten(t *testing.T) {
	withList(t, func(l *list) {
		l.add("punctual")
		l.add("unused")
		time.Sleep(ttl)
		l.verify("punctual", nil)
		time.Sleep(time.Nanosecond)
		l.verify("unused", pipe.ErrTokenExpired)

		time.Sleep(day - time.Second)
		l.add("unused")
		l.verify("unused", pipe.ErrTokenExpired)

		time.Sleep(time.Second)
		l.add("another, which sweeps the list")
		l.verify("unused", pipe.ErrTokenInvalid)
	})
}

func TestRenewalSecretOutlivesItsTokenForADay(t *testing.T) {
	withList(t, func(l *list) {
		l.add("token")
		first := l.verify("token", nil)
		time.Sleep(day - time.Second)
		l.verify("token", pipe.ErrTokenExpired)
		if renewed := l.verify(first.Renewal, nil); renewed.Grant != first.Grant || renewed.TokenID == first.TokenID {
			l.Fatalf("%+v was renewed as %+v", first, renewed)
		}
		time.Sleep(2 * time.Second)
		l.verify(first.Renewal, pipe.ErrTokenExpired)
	})
}
