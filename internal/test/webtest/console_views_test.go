package webtest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/chromedp/chromedp"

	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
	"github.com/culvert/culvert/sdk/room"
)

// hurry makes the page refresh four times a second until it is reloaded, as it refreshes whenever its tab is shown.
func (o operator) hurry() {
	o.exec("setInterval(() => document.dispatchEvent(new Event('visibilitychange')), 250)")
}

func (o operator) visit(fragment string) {
	o.exec("location.hash = %s", fragment)
}

// click is much quicker than tabbing to a control.
func (o operator) click(name string) {
	o.Helper()
	o.await(`[...document.querySelectorAll("a, button")].find((e) => e.checkVisibility() && e.ariaDisabled !== "true" && `+
		controlName+`(e) === %s)?.dispatchEvent(new MouseEvent("click")) !== undefined`, name)
}

func (o operator) search(by, text string) {
	o.Helper()
	o.visit("#matches")
	o.await("document.querySelector('#search-by') && document.querySelector('#query').value === ''")
	o.exec("document.querySelector('#search-by').value = %s; document.querySelector('#query').value = %s", by, text)
	o.click("Search")
}

// keepsItsPlace needs a second page of matches, which is emptied by ending those that are given.
func (o operator) keepsItsPlace(s *server, secondPage ...string) {
	o.visit("#matches")
	o.awaitRows("matches", 50)
	o.exec("scrollTo(0, 500)")
	o.await("history.state === 500")
	o.click("Next")
	o.awaitRows("matches", len(secondPage))
	o.exec("history.back()")
	o.await("scrollY === 500")
	o.exec("history.forward()")
	o.awaitRows("matches", len(secondPage))

	o.click(secondPage[0])
	o.click("End " + secondPage[0])
	o.awaitText("dialog", "of app default")
	o.exec("history.back()")
	o.awaitText(".pager", "Page 2")
	o.want(false, "return document.querySelector('dialog').open")
	o.do(chromedp.Reload())
	o.hurry()
	o.awaitRows("matches", len(secondPage))

	for _, match := range secondPage {
		must(o.T, s.game.EndMatch(o.Context(), match))
	}
	o.awaitRows("matches", 50)
	o.want("#matches", "return location.hash")
}

func (o operator) findsAPlayerInACrowd(s *server) {
	client := sdk.NewClient(sdk.Config{})
	o.Cleanup(func() { _ = client.Close() }) // the server may have gone
	for i := range 110 {
		_, err := client.Join(o.Context(), s.ticket("crowd", fmt.Sprint("pipe-", i/55), fmt.Sprintf("fan-%03d", i)))
		must(o.T, err)
	}
	s.joinAs("crowd", gameserver.Member{Player: "zoe", Pipe: "voice"})
	o.search("player", "..")
	o.awaitText("#problem", "Nothing can have the name “..”")
	o.awaitRows("matches", 0)
	o.search("prefix", " crow ")
	o.awaitRows("matches", 1)
	o.search("player", "zoe ")
	o.click("crowd")
	o.awaitText("#members-table tbody tr:first-child mark", "zoe")
	o.photograph("console-found")

	o.exec("scrollTo(0, document.body.scrollHeight)")
	o.click("Next")
	o.awaitRows("members", 11)
	o.await("document.querySelector('#members-table').getBoundingClientRect().top >= 0")
	o.do(chromedp.Reload())
	o.hurry()
	o.awaitRows("members", 11)
}

func (o operator) seesWhoIsAway(s *server) {
	ticket, err := json.Marshal(s.ticket("duel", "chat", "dave"))
	must(o.T, err)
	file := filepath.Join(o.TempDir(), "dave.json")
	must(o.T, os.WriteFile(file, ticket, 0o600))
	player := withSecrets.Start(o.T, "pipe", "--ticket", file, "--transport=websocket")
	o.visit("#match?app=default&name=duel")
	o.awaitText("#members-table td", "websocket")
	player.Kill()
	o.awaitText("#members-table .state", "away")
	o.look("console-away")
}

// confirmAfter lets something happen while the question is open.
func (o operator) confirmAfter(name string, meanwhile func()) {
	o.Helper()
	o.click(name)
	meanwhile()
	o.click(strings.Fields(name)[0])
}

func (o operator) actsOnWhatHasGone(s *server) {
	o.visit("#match?app=default&name=Duel")
	o.awaitText("#members-table", "no such match")
	o.want(false, `return document.querySelector('[aria-label="End Duel"]').checkVisibility()`)

	erin := s.join("Duel", "chat", "erin")
	o.confirmAfter("Kick erin", func() {
		must(o.T, erin.Leave(o.Context()))
		o.awaitRows("members", 0)
	})
	o.awaitText("#notice", "erin had already left")
	o.confirmAfter("End Duel", func() { must(o.T, s.game.EndMatch(o.Context(), "Duel")) })
	o.awaitText("#notice", "Duel was already over")
}

func (o operator) followsARoomsLinkInLowerCase(host, leaver *room.Room) {
	o.visit("#room?code=" + strings.ToLower(host.Code()))
	o.confirmAfter("Kick client 1", func() {
		must(o.T, leaver.Close())
		o.awaitRows("clients", 0)
	})
	o.awaitText("#notice", "Client 1 had already left")
	o.await("document.querySelector('#view a').href.endsWith(%s)", host.Code())
}
