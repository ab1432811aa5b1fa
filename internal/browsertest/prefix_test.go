package browsertest

import "testing"

func TestPlaygroundUnderAPathPrefix(t *testing.T) {
	dev := startDev(t)
	newBrowser(t).enter(behindPrefix(t, dev.url, apiKey)+"/", "alice", "")
}

func TestSDKWithABrokerUnderAPathPrefix(t *testing.T) {
	f, web := startFleet(t), newBrowser(t).openGame(gameSite(t))
	ticket := f.ticket("m", "game", "alice")
	ticket.Broker = behindPrefix(t, f.url, apiKey) + "/"
	web.want("eu", "return (await findRegion(%s)).best", ticket.Broker)
	web.want("unknown_room", `return failure((await import("/room/index.js")).findRoom(%s, %s))`, ticket.Broker, "ABCDEFGH")
	web.exec("globalThis.p = await new Client().join(%s)", ticket)
	f.restartRelay()
	web.want("rejoined", `return (await next(p, "rejoined")).type`)
}
