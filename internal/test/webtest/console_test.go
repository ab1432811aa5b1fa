package webtest

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
	"github.com/culvert/culvert/sdk/room"
)

const markupName, markupMetadata = "<img src=x onerror=alert(1)>", "<img src=y> of team <b>red</b>"

// operator works the console. Every action is taken by keyboard at least once.
type operator struct{ *tab }

func (o operator) keys(keys string) {
	o.Helper()
	o.do(chromedp.KeyEvent(keys))
}

const controlName = "((e) => e.ariaLabel ?? e.textContent)"

// tabTo presses Tab until the control with that name has the focus.
func (o operator) tabTo(name string) {
	o.Helper()
	o.await("[...document.querySelectorAll('a, button, input, select')].some((e) => e.checkVisibility() && "+controlName+"(e) === %s)", name)
	for range 200 {
		if o.focused() == name {
			return
		}
		o.keys(kb.Tab)
	}
	o.Fatalf("Tab does not reach %q", name)
}

func (o operator) focused() string {
	return eval[string](o.tab, "return "+controlName+"(document.activeElement)")
}

func (o operator) press(name string) {
	o.Helper()
	o.tabTo(name)
	o.keys(kb.Enter)
}

func (o operator) confirm(name string) {
	o.Helper()
	o.press(name)
	o.await("document.activeElement.textContent === 'Cancel'")
	o.keys(kb.Tab + kb.Enter)
}

func (o operator) awaitRows(table string, count int) {
	o.Helper()
	o.await("document.querySelectorAll(%s).length === %s", "#"+table+"-table tbody tr", count)
}

func (o operator) look(name string) {
	o.Helper()
	o.fitsAPhone(name)
	o.photograph(name)
	if images := eval[int](o.tab, "return document.querySelectorAll('main img, dialog img').length"); images > 0 {
		o.Error("a name has become markup")
	}
}

func (o operator) awaitEnd(done <-chan struct{}) {
	o.Helper()
	select {
	case <-done:
	case <-time.After(e2e.Patience):
		o.Fatal("the player is still there")
	}
}

// flooder seats a member who keeps sending more than its rate, so that there are traffic and drops to show.
func (s *server) flooder(match, player string) *sdk.Pipe {
	t := s.t
	ticket, err := s.game.Ticket(t.Context(), match, gameserver.Member{
		Player: player, Pipe: "voice", BytesPerSecond: 16_000, Hearing: pipe.HearListed, Loudest: 4, Director: true, Metadata: markupMetadata,
	})
	must(t, err)
	client := sdk.NewClient(sdk.Config{})
	p, err := client.Join(t.Context(), ticket)
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var talking sync.WaitGroup
	talking.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			_ = p.Broadcast(make([]byte, 800), pipe.Unreliable) // it is kicked along the way
		}
	})
	t.Cleanup(func() {
		stop()
		talking.Wait()
		_ = client.Close() // it has been kicked
	})
	return p
}

func TestConsole(t *testing.T) {
	t.Parallel()
	s := startServer(t, withSecrets.With("CULVERT_ADMIN_TOKEN="), "dev", "--broker-port=0", "--pipe-port=0", "--port=0", "--http-port=0")
	token := s.Stdout.Field("Console token")
	const match = "arena/7 #?&"
	alice, intruder := s.join(match, "voice", "alice"), s.flooder(match, markupName)
	s.joinAs(match, gameserver.Member{Player: "bob", Pipe: "voice", Hidden: true, Hearing: pipe.HearEverything})
	for i := range 51 {
		s.join(fmt.Sprintf("lobby-%02d", i), "chat", fmt.Sprint("player-", i))
	}
	s.join(strings.Repeat("w", 128), "chat", "carol")

	page := strings.Replace(s.Stdout.Field("Console"), s.url, behindPrefix(t, s.url, token), 1)
	o := operator{newBrowser(t).open(page + "/")}
	o.want(page, "return location.href")
	o.hurry()
	o.await("document.activeElement.id === 'token'")
	if label := eval[string](o.tab, "return document.querySelector('label').textContent"); strings.Contains(s.Stdout.String(), label+":") {
		t.Errorf("dev prints another token under the field's label, %q", label)
	}
	o.keys("not-the-token" + kb.Enter)
	o.awaitText("#refusal", "missing or wrong")
	o.await("document.querySelector('#view').childElementCount === 0")
	o.look("console-sign-in")
	o.keys(token + kb.Enter)
	o.awaitText("#relays-table", "ready")

	o.pagesAndSearches(match)
	o.keepsItsPlace(s, "lobby-49", "lobby-50", strings.Repeat("w", 128))
	o.visit("#match?app=default&name=" + url.QueryEscape(match))
	o.kicksAndEnds(match, intruder, alice)
	o.findsAPlayerInACrowd(s)
	o.seesWhoIsAway(s)
	o.actsOnWhatHasGone(s)
	o.managesRooms(s)
	s.flooder("flood", "frank") // a reload has emptied the charts
	o.watchesAndDrains()

	o.do(chromedp.Reload())
	o.press("Sign out")
	o.await("sessionStorage.length === 0 && document.activeElement.id === 'token'")
}

func (o operator) pagesAndSearches(match string) {
	o.press("Matches")
	o.awaitRows("matches", 50)
	o.press("Next")
	o.awaitRows("matches", 3)
	o.look("console-matches")
	o.tabTo("Name")
	o.keys("lobby-4" + kb.Enter)
	o.awaitRows("matches", 10)

	o.tabTo("Search by")
	o.keys(kb.ArrowDown + kb.Tab + markupName + kb.Enter)
	o.awaitRows("matches", 1)
	o.press(match)
	o.awaitRows("members", 3)
}

func (o operator) kicksAndEnds(match string, intruder, alice *sdk.Pipe) {
	o.awaitText("#members-table td", markupName)
	o.awaitText("#members-table td", "quic")
	for _, text := range []string{markupMetadata, "hears listed\nloudest 4\ndirector", "hears everything\nhidden"} {
		o.awaitText("#members-table td", text)
	}
	o.tabTo("Kick " + markupName)
	before := eval[string](o.tab, "return document.activeElement.closest('tr').innerText")
	o.await("document.querySelector('#members-table tbody tr').innerText !== %s", before)
	if focused := o.focused(); focused != "Kick "+markupName {
		o.Errorf("a refresh moved the focus to %.40q", focused)
	}
	o.look("console-match")

	o.press("Kick alice")
	o.awaitText("dialog", "Kick alice?")
	o.keys(kb.Escape)
	o.confirm("Kick " + markupName)
	if o.awaitEnd(intruder.Done()); !errors.Is(intruder.Err(), pipe.ErrKicked) {
		o.Errorf("the kicked player got %v", intruder.Err())
	}
	o.awaitRows("members", 2)
	o.confirm("End " + match)
	if o.awaitEnd(alice.Done()); !errors.Is(alice.Err(), pipe.ErrMatchEnded) {
		o.Errorf("the player whose kick was cancelled got %v", alice.Err())
	}
	o.awaitText("#members-table", "This match is over.")
}

func (o operator) managesRooms(s *server) {
	config := room.Config{Address: s.Stdout.Field("Rooms"), APIURL: s.Stdout.Field("Room API"), Key: connectionKey}
	enter := func(r *room.Room, err error) *room.Room {
		must(o.T, err)
		o.Cleanup(func() { _ = r.Close() }) // some have been put out
		return r
	}
	private, listed := enter(room.Host(o.Context(), config, 4)), enter(room.Host(o.Context(), config, 8))
	client := enter(room.Join(o.Context(), config, listed.Code()))
	must(o.T, listed.List(o.Context(), markupName, map[string]string{"map": "dunes", markupName: markupName}))
	o.press("Rooms")
	o.awaitText("#rooms-table", private.Code())
	o.awaitText("#rooms-table", markupName)
	o.awaitRows("rooms", 2)
	o.look("console-rooms")
	o.press(listed.Code())
	o.awaitText("#metadata-table", markupName)
	o.look("console-room")
	o.confirm("Kick client 1")
	o.awaitEnd(client.Done())
	o.confirm("End room " + listed.Code())
	o.awaitEnd(listed.Done())
	o.followsARoomsLinkInLowerCase(private, enter(room.Join(o.Context(), config, private.Code())))
}

func (o operator) watchesAndDrains() {
	o.press("Fleet")
	o.awaitText("[aria-label='Drops by reason']", "over_rate")
	o.await("/Out.*peak [\\d.]+ kB/.test(document.querySelector('[aria-label=Traffic]').innerText)")
	o.awaitText("#regions-table", "local")
	o.look("console-fleet")
	relay := eval[string](o.tab, "return document.querySelector('#relays-table td').textContent")
	o.confirm("Drain " + relay)
	o.awaitText("#relays-table", "draining")
	if focused := o.focused(); focused != "Undrain "+relay {
		o.Fatalf("the focus has gone to %.40q", focused)
	}
	o.keys(kb.Enter)
	o.awaitText("#relays-table .state", "ready")
}
