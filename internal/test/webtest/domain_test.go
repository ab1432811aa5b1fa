package webtest

import (
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/culvert/culvert/internal/test/acmetest"
	"github.com/culvert/culvert/sdk/gameserver"
)

func TestOneCommandServesBrowsersThroughARenewalAndARestart(t *testing.T) {
	t.Parallel()
	site, authority := gameSite(t), acmetest.Start(t, 30*time.Second)
	shell := withSecrets.With(authority.Trust, "CULVERT_DATA_DIR="+t.TempDir())
	args := slices.Concat([]string{"serve", "--bind=127.0.0.1", "--pipe-port", authority.Port, "--broker-port=0", "--port=0", "--disable-http"}, authority.Flags)
	serve := startServer(t, shell, args...)
	serve.Stdout.Await("certificate obtained")
	pin := serve.Stdout.Field("Broker pin")
	key, err := hex.DecodeString(pin)
	must(t, err)
	serve.game, err = gameserver.NewClient(gameserver.Config{BrokerURL: serve.url, APIKey: apiKey, BrokerPin: pin})
	must(t, err)
	// Chromium takes no root from a flag, and wants a public one for WebTransport.
	b := newBrowser(t, chromedp.Flag("ignore-certificate-errors-spki-list", base64.StdEncoding.EncodeToString(key)),
		chromedp.Flag("webtransport-developer-mode", true),
		chromedp.Flag("host-resolver-rules", "MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))

	web := b.openGame(site)
	web.want("local", "return (await findRegion(%s)).best", serve.url)
	web.exec("globalThis.players = []")
	for _, transport := range transports {
		web.want(transport, `const pipe = await new Client({transports: [%s]}).join(%s), player = {pipe, sent: 0, heard: 0, others: []};
			players.push(player);
			(async () => { for await (const e of pipe) e.type == "message" && text(e.data) == player.heard ? player.heard++ : player.others.push(e.type) })();
			return pipe.stats.transport`, transport, serve.ticket("m", "game", transport))
	}
	web.exec(`setInterval(() => players.forEach((player) => player.pipe.send(new TextEncoder().encode(player.sent++))), 50)`)
	hearMore := func() {
		web.await("players.every((player) => player.heard > %s)", eval[int](web, "return players[0].sent"))
	}

	before := strings.Count(serve.Stdout.String(), "certificate obtained")
	serve.Stdout.AwaitState("a renewal", func(log string) bool { return strings.Count(log, "certificate obtained") > before })
	hearMore()
	web.want("joined;joined", `return players.map((player) => player.others).join(";")`)

	web.exec(roomPage, serve.Stdout.Field("Rooms for web"), connectionKey, serve.url)
	web.want(true, `const room = await hostRoom({...relay, maximumClients: 1});
		const url = await findRoom(broker, room.code);
		return (await joinRoom(room.code, {url, key: relay.key})).code == room.code && url.startsWith(broker.replace("http", "ws"))`)
	b.open(serve.url+"/console").awaitText("label", "token")

	serve.Kill()
	shell.Start(t, args...)
	web.await(`players.every((player) => player.others.includes("rejoined"))`)
	hearMore()
}
