package webtest

import (
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

// cuttable gives a page a function that breaks every connection that it has opened since.
const cuttable = `const opened = [];
	for (const name of ["WebSocket", "WebTransport"]) {
		globalThis[name] = new Proxy(globalThis[name], {construct: (real, args) => opened[opened.push(new real(...args)) - 1]});
	}
	globalThis.cut = () => opened.splice(0).forEach((connection) => connection.close());`

// Between these two, a page can open no WebSocket.
const (
	offline = `globalThis.real = WebSocket; globalThis.WebSocket = new Proxy(real, {construct() { throw new Error("offline") }});`
	online  = "globalThis.WebSocket = real"
)

// The page's members are one on each transport. Each sends numbered messages without a pause, some to all and some to a list,
// and some in parts.
const numberedTraffic = `const tickets = %s, names = tickets.map(({player}) => player);
	globalThis.players = await Promise.all(tickets.map(async (ticket) =>
		({pipe: await new Client({transports: [ticket.player]}).join(ticket), sent: 0, heard: 0, rejoins: 0, faults: []})));
	for (const player of players) {
		const {pipe} = player;
		await next(pipe, "joined");
		(async () => {
			for await (const e of pipe) {
				if (e.type == "rejoined") player.rejoins++;
				if (["gap", "left", "joined", "closed"].includes(e.type)) player.faults.push(e.type + " " + (e.from ?? e.error));
				if (e.type == "message" && parseInt(text(e.data)) != player.heard++) player.faults.push("message " + parseInt(text(e.data)));
			}
		})();
		player.timer = setInterval(() => {
			const n = player.sent++;
			pipe.send(String(n).padEnd(n %% 50 ? 0 : 40000), {to: n %% 3 ? undefined : names});
		}, 5);
	}`

func TestNoReliableMessageIsLostOrDoubledWithAConnectionOrARelay(t *testing.T) {
	t.Parallel()
	f, web := startFleet(t), newBrowser(t).openGame(gameSite(t))
	web.exec(cuttable+numberedTraffic, []sdk.Ticket{f.ticket("m", "game", transports[0]), f.ticket("m", "game", transports[1])})
	flowsAfter := func(rejoins int) {
		web.await("players.every((p) => p.rejoins >= %s || p.faults.length)", rejoins)
		web.exec("for (const p of players) p.goal = p.heard + 50")
		web.await("players.every((p) => p.heard > p.goal || p.faults.length)")
	}
	flowsAfter(0)
	web.exec("cut()")
	flowsAfter(1)
	f.restartRelay()
	flowsAfter(2)
	draining := f.relay
	f.startRelay("0")
	draining.Signal(syscall.SIGTERM)
	flowsAfter(3)
	web.want("[[] [] 0 0]", `for (const {timer} of players) clearInterval(timer);
		await Promise.all(players.map(({pipe}) => pipe.flush()));
		const [a, b] = players;
		return [a.faults, b.faults, a.sent - b.heard, b.sent - a.heard]`)
}

func TestPlaygroundShowsAPlayerWhoIsAway(t *testing.T) {
	t.Parallel()
	dev, b := startDev(t), newBrowser(t)
	bob, alice := b.enter(dev.url, "bob", "websocket"), b.open(dev.url)
	alice.exec(cuttable + "document.querySelector('#transport').value = 'websocket'")
	alice.await("document.activeElement.id == 'name'")
	alice.do(chromedp.KeyEvent("alice" + kb.Enter))
	alice.awaitText("#roster li", "alice (you)")
	alice.exec(offline + "cut()")
	bob.awaitText("#roster li", "alice (away)")
	bob.say("Are you there?")
	bob.awaitText("#lines", "Are you there?")
	alice.exec(online)
	alice.awaitText("#lines", "bob Are you there?")
	bob.awaitText("#lines", "alice is back")
	bob.await("!document.querySelector('#roster').innerText.includes('away')")
}

func TestAClosedTabLeavesAtOnce(t *testing.T) {
	t.Parallel()
	site, dev := gameSite(t), startDev(t)
	inEachBrowser(t, func(t *testing.T, open func(*testing.T, string) *tab) {
		dev := &server{dev.Process, t, dev.url, dev.game}
		gopher := dev.join(t.Name(), "game", "gopher")
		for _, transport := range transports {
			ticket := dev.ticket(t.Name(), "game", transport)
			t.Run(transport, func(t *testing.T) { // whose end closes the tab
				open(t, site).withSDK().exec("await new Client({transports: [%s]}).join(%s)", transport, ticket)
			})
			if e := next(t, gopher, sdk.EventLeft); pipe.ReasonOf(e.Err) != pipe.ErrLeft {
				t.Errorf("%s left with %v", e.From, e.Err)
			}
		}
	})
}
