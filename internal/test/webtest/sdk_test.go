package webtest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/testneed"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/files"
	"github.com/culvert/culvert/sdk/gameserver"
)

var transports = []string{"webtransport", "websocket"}

// openGame returns a tab on another origin than the broker's, with the SDK and a few helpers as globals.
func (b *browser) openGame(site string) *tab {
	b.Helper()
	return b.open(site).withSDK()
}

func (t *tab) withSDK() *tab {
	t.Helper()
	t.exec(`Object.assign(globalThis, await import("/index.js"), await import("/files/index.js"), {
		async next(pipe, type) {
			for await (const event of pipe) if (event.type == type) return event;
			throw pipe.error;
		},
		failure: (promise) => promise.then(() => "none", (error) => error.reason ?? error.name),
		text: (bytes) => new TextDecoder().decode(bytes),
	})`)
	return t
}

func (t *tab) want(want any, body string, args ...any) {
	t.Helper()
	if got := eval[any](t, body, args...); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got %v, want %v, from: %s", got, want, body)
	}
}

// inPipe runs a test in each browser and on each transport, with the tab's "p" and a Go member in one pipe.
func inPipe(t *testing.T, test func(t *testing.T, dev *server, web *tab, gopher *sdk.Pipe)) {
	site, dev := gameSite(t), startDev(t)
	inEachBrowser(t, func(t *testing.T, open func(*testing.T, string) *tab) {
		for _, transport := range transports {
			t.Run(transport, func(t *testing.T) {
				dev := &server{dev.Process, t, dev.url, dev.game}
				gopher, web := dev.join(t.Name(), "game", "gopher"), open(t, site).withSDK()
				web.want(transport, `globalThis.client = new Client({transports: [%s]});
					globalThis.p = await client.join(%s);
					return p.stats.transport`, transport, dev.ticket(t.Name(), "game", "Zoë"))
				next(t, gopher, sdk.EventJoined)
				test(t, dev, web, gopher)
			})
		}
	})
}

func inEachBrowser(t *testing.T, test func(t *testing.T, open func(t *testing.T, url string) *tab)) {
	t.Run("chromium", func(t *testing.T) {
		b := newBrowser(t)
		test(t, func(t *testing.T, url string) *tab { return (&browser{t, b.ctx}).open(url) })
	})
	t.Run("firefox", func(t *testing.T) {
		sharedFirefox.inUse.Lock()
		t.Cleanup(sharedFirefox.inUse.Unlock)
		test(t, openInFirefox)
	})
}

// Not parallel: a starved page drops unreliable messages as stale.
func TestEveryDeliveryAndSizeCrossesBothWays(t *testing.T) {
	inPipe(t, func(t *testing.T, _ *server, web *tab, gopher *sdk.Pipe) {
		web.exec(`(async () => {
			for await (const e of p) if (e.type == "message") await p.send(e.data, {delivery: e.delivery, to: [e.from, "nobody"]});
		})()`)
		_, data := randomFile(t, "x", pipe.MaxReliableSize)
		for delivery, sizes := range map[pipe.Delivery][]int{
			pipe.Reliable: {0, 1, 16385, pipe.MaxReliableSize}, pipe.Unreliable: {0, 1000, 1001, pipe.MaxUnreliableSize},
			pipe.Sequenced: {1000, 60_000, 10},
		} {
			for _, size := range sizes {
				must(t, gopher.Broadcast(data[:size], delivery))
				if got := next(t, gopher, sdk.EventMessage); got.From != "Zoë" || got.Delivery != delivery || !bytes.Equal(got.Data, data[:size]) {
					t.Fatalf("%d %v bytes came back as %d %v bytes", size, delivery, len(got.Data), got.Delivery)
				}
			}
			web.want("too_large", "return failure(p.send(new Uint8Array(%s), {delivery: %s}))", delivery.MaxSize()+1, delivery.String())
		}
		web.want(true, "return p.stats.rtt > 0")
	})
}

func TestUnawaitedSendsKeepTheirOrderAndLeaveFlushesThem(t *testing.T) {
	t.Parallel()
	inPipe(t, func(t *testing.T, _ *server, web *tab, gopher *sdk.Pipe) {
		web.exec(`for (let n = 0; n < 400; n++) p.send(new Uint8Array(n %% 2 ? 20000 : 1).fill(n)); globalThis.left = p.leave()`)
		for n := range 400 {
			if got := next(t, gopher, sdk.EventMessage).Data; got[0] != byte(n) {
				t.Fatalf("message %d came in place of %d", got[0], n)
			}
		}
		next(t, gopher, sdk.EventLeft)
		web.want("[none left left]", "return [await failure(left), (await p.closed).reason, await failure(p.send('late'))]")
	})
}

func TestPoolingRefusalsMutesBlocksAndKicks(t *testing.T) {
	t.Parallel()
	inPipe(t, func(t *testing.T, dev *server, web *tab, gopher *sdk.Pipe) {
		second := dev.ticket(t.Name(), "second", "Zoë")
		web.want("[0 token_spent ticket_invalid AbortError]", `let dials = 0;
			for (const name of ["WebSocket", "WebTransport"]) {
				globalThis[name] = new Proxy(globalThis[name], {construct: (real, args) => (dials++, new real(...args))});
			}
			const ticket = %s;
			globalThis.second = await client.join(ticket);
			const refusals = [client.join(ticket), client.join({}), client.join(ticket, {signal: AbortSignal.abort()})];
			return [dials, ...await Promise.all(refusals.map(failure))]`, second)

		web.exec("p.block('gopher'); await p.send('blocked now')")
		next(t, gopher, sdk.EventMessage)
		must(t, gopher.Broadcast([]byte("unwanted"), pipe.Reliable))
		must(t, dev.game.Mute(t.Context(), t.Name(), "Zoë", "game"))
		web.want("not_permitted", `for await (const e of p) {
				if (e.type == "message") return "heard";
				if (e.type == "permissions") return failure(p.send("muted"));
			}`)
		must(t, dev.game.Kick(t.Context(), t.Name(), "Zoë", "game"))
		web.want("[kicked none]", "return [(await p.closed).reason, await failure(second.send('still here'))]")
	})
}

func TestStreamsAreWebStreams(t *testing.T) {
	t.Parallel()
	inPipe(t, func(t *testing.T, _ *server, web *tab, gopher *sdk.Pipe) {
		web.exec(`next(p, "stream").then(({offer}) => offer.accept()).then((s) => s.readable.pipeTo(s.writable))`)
		echo, err := gopher.OpenStream(t.Context(), "Zoë", "echo")
		must(t, err)
		_, data := randomFile(t, "x", 3<<20)
		var writing sync.WaitGroup
		writing.Go(func() {
			_, _ = echo.Write(data) // the comparison shows a failure
			_ = echo.CloseWrite()
		})
		got, err := io.ReadAll(echo)
		if writing.Wait(); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("%d bytes came back, and %v", len(got), err)
		}

		web.exec(`globalThis.refused = failure(p.openStream("gopher", "map"))`)
		next(t, gopher, sdk.EventStream).Stream.Refuse("no")
		web.want("[refused no_such_member]", `return [await refused, await failure(p.openStream("nobody", "map"))]`)

		// A reader that stops must stop its writer, and one that gives up must not look like an end.
		web.exec(`globalThis.written = 0; globalThis.writing = p.openStream("gopher", "flood").then(async (s) => {
			for (const writer = s.writable.getWriter(); ; written += 65536) await writer.write(new Uint8Array(65536));
		}).catch((error) => error.message)`)
		flood := next(t, gopher, sdk.EventStream).Stream
		must(t, flood.Accept())
		web.await("written > 1 << 20")
		web.want(true, "await new Promise((r) => setTimeout(r, 300)); return written < 3 << 20")
		flood.Refuse("enough")
		web.want("refused: enough", "return writing")
	})
}

func TestStreamsEndWholeOrWithAnError(t *testing.T) {
	t.Parallel()
	inPipe(t, func(t *testing.T, _ *server, web *tab, gopher *sdk.Pipe) {
		opened := func(use string) *sdk.Stream {
			web.exec(`globalThis.outcome = failure(p.openStream("gopher", "x").then(async (s) => {` + use + `}))`)
			s := next(t, gopher, sdk.EventStream).Stream
			must(t, s.Accept())
			return s
		}
		opened("await new ReadableStream().pipeTo(s.writable)").Refuse("idle")
		web.want("refused", "return outcome")

		const upload = "new Blob([new Uint8Array(900_000)]).stream().pipeTo(s.writable)"
		for _, use := range []string{
			"const w = s.writable.getWriter(); for (let n = 0; n < 9; n++) w.write(new Uint8Array(100_000)); s.close()",
			"const sent = " + upload + "; await s.readable.cancel(); await sent",
			"await " + upload + "; await p.leave()",
		} {
			if got, err := io.ReadAll(opened(use)); err != nil || len(got) != 900_000 {
				t.Fatalf("%d bytes and %v came from: %s", len(got), err, use)
			}
			web.want("none", "return outcome")
		}
	})
}

func TestFilesFailWithTheSameReasonOnBothSides(t *testing.T) {
	t.Parallel()
	inPipe(t, func(t *testing.T, _ *server, web *tab, gopher *sdk.Pipe) {
		path, _ := randomFile(t, "map.bin", 2000)
		for want, options := range map[pipe.Reason]string{pipe.ErrTooLarge: "{maxSize: 1999}", pipe.ErrRefused: "{}"} {
			web.exec(`globalThis.got = failure(next(p, "stream").then(({offer}) =>
				new Downloads(` + options + `).receive(offer, {accept: () => false})))`)
			if _, err := files.Send(t.Context(), gopher, path, []string{"Zoë"}, files.SendOptions{}); pipe.ReasonOf(err) != want {
				t.Fatalf("got %v, want %v", err, want)
			}
			web.want(want.Error(), "return got")
		}
		web.exec(`globalThis.sending = sendFile(p, new File([], "empty"), ["gopher", "nobody"])`)
		if got := receiveFile(t, gopher); len(got) > 0 {
			t.Fatalf("got %d bytes", len(got))
		}
		web.want("[<nil> no_such_member]", "return (await sending).map(({error}) => error?.reason ?? null)")
	})
}

func TestAFileForSeveralIsUploadedOnce(t *testing.T) {
	t.Parallel()
	f, web := startFleet(t), newBrowser(t).openGame(gameSite(t))
	const size = 2_000_000
	players := []string{"a", "b", "c", "d"}
	var receiving sync.WaitGroup
	defer receiving.Wait()
	for _, player := range players {
		p := f.join("m", "game", player)
		receiving.Go(func() {
			if got := receiveFile(t, p); len(got) != size {
				t.Errorf("%s got %d bytes", player, len(got))
			}
		})
	}
	web.want("[]", `const p = await new Client().join(%s), file = new File([new Uint32Array(%s).map((_, i) => i)], "map.bin");
		return (await sendFile(p, file, %s)).flatMap(({error}) => error?.message ?? [])`, f.ticket("m", "game", "alice"), size/4, players)
	// A busy machine can make one receiver late, so this allows for a second upload.
	if cost := f.relay.BytesUploaded() / size; cost > 2.2 {
		t.Errorf("it cost %.2f times the file", cost)
	} else {
		t.Logf("%.3f times the file", cost)
	}
}

// fleet is a broker and a relay that can be restarted.
type fleet struct {
	*server
	relay *e2e.Process
}

func startBroker(t *testing.T, flags ...string) *server {
	shell := withSecrets.With("CULVERT_SIGNING_KEY=" + withSecrets.Run(t, "keygen").ExpectSuccess())
	return startServer(t, shell, append([]string{"broker", "--bind=127.0.0.1", "--broker-port=0"}, flags...)...)
}

func startFleet(t *testing.T) *fleet {
	f := &fleet{server: startBroker(t)}
	f.startRelay("0")
	return f
}

func (f *fleet) startRelay(port string) {
	f.relay = withSecrets.Start(f.t, "relay", "--bind=127.0.0.1", "--region=eu", "--broker", f.url, "--pipe-port", port,
		"--port=0", "--disable-http", "--drain-timeout=100ms", "--metrics-addr=127.0.0.1:0")
	f.relay.Stdout.Await("Ready.\n")
}

func (f *fleet) restartRelay() {
	endpoint, err := url.Parse(strings.Fields(f.relay.Stdout.Field("Relay"))[0])
	must(f.t, err)
	f.relay.Kill()
	f.startRelay(endpoint.Port())
}

// Not parallel: in a starved page WebSocket overtakes WebTransport.
func TestPageOnAnotherOriginFindsItsRegionAndOutlivesItsRelay(t *testing.T) {
	f, site := startFleet(t), gameSite(t)
	b := newBrowser(t)
	alice, bob := b.openGame(site), b.openGame(site)
	var report sdk.RegionReport
	must(t, json.Unmarshal([]byte(eval[string](alice, "return JSON.stringify(await findRegion(%s))", f.url)), &report))
	if report.Best != "eu" || report.Measurements.Regions[0].Loss != 0 {
		t.Fatalf("got %+v", report)
	}
	tickets, err := f.game.Tickets(t.Context(), gameserver.Request{
		Match: "m", Region: report.Best, Members: []gameserver.Member{{Player: "alice", Pipe: "game"}, {Player: "bob", Pipe: "game"}},
	})
	must(t, err)
	// A relay with a certificate of its own can be probed only over WebTransport.
	alice.want("eu", `const real = fetch;
		globalThis.fetch = async (url, init) => {
			if (url.endsWith("/v1/probe")) throw new TypeError("the certificate is not trusted");
			if (!url.endsWith("/v1/regions")) return real(url, init);
			const list = await (await real(url, init)).json();
			list.regions[0].probe.certificateHashes = %s;
			return Response.json(list);
		};
		return (await findRegion(%s)).best`, tickets[0].Relay.CertificateHashes, f.url)
	alice.want("TypeError", `return failure(fetch(%s + "/v1/tokens", {method: "POST", headers: {Authorization: "Bearer " + %s}}))`,
		f.url, apiKey)

	const join = "globalThis.p = await new Client().join(%s); return p.stats.transport"
	alice.want("webtransport", join, tickets[0])
	bob.want("websocket", "delete globalThis.WebTransport; "+join, tickets[1])

	// The relay dies with a file part-way, and the file goes on from there.
	bob.exec(`globalThis.seen = []; globalThis.progress = {done: 0};
		const downloads = new Downloads();
		globalThis.received = new Promise(async (resolve) => {
			for await (const e of p) {
				seen.push(e.type);
				if (e.type != "stream") continue;
				downloads.receive(e.offer, {onProgress: (at) => progress = at}).then(resolve, (error) => seen.push(error.temporary));
			}
		})`)
	alice.exec(`await next(p, "joined");
		const file = new File([new Uint32Array(1 << 20).map((_, i) => i)], "map.bin"), slice = file.slice.bind(file);
		const restarted = next(p, "rejoined");
		file.slice = (start, end) => ({async arrayBuffer() {
			await (start >= 2 << 20 ? restarted : new Promise((r) => setTimeout(r, 50))); // slowly enough for progress to be shown
			return slice(start, end).arrayBuffer();
		}});
		globalThis.sending = sendFile(p, file, ["bob"])`)
	bob.await("progress.done > 0")
	f.restartRelay()
	alice.want("[<nil> webtransport]", "const [{error}] = await sending; return [error?.message ?? null, p.stats.transport]")
	bob.want("[true true true]", `const words = new Uint32Array(await (await received).file.arrayBuffer());
		return [words.length == 1 << 20 && words.every((word, i) => word == i), progress.resumed > 0,
			/reconnecting.*true|true.*reconnecting/.test(seen) && seen.includes("rejoined")]`)
}

func TestFallsBackWhenWebTransportGetsNoAnswer(t *testing.T) {
	t.Parallel()
	dev, web := startDev(t), newBrowser(t).openGame(gameSite(t))
	silent, err := transport.System.ListenPacket("127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	blocked, mispinned := dev.ticket("m", "game", "alice"), dev.ticket("m", "game", "bob")
	blocked.Relay.Endpoints[2].URL = "https://" + silent.LocalAddr().String() + "/v1/pipes"
	mispinned.Relay.CertificateHashes = []string{strings.Repeat("ab", 32)}
	web.want("websocket", "return (await new Client().join(%s)).stats.transport", blocked)
	web.want("unreachable", "return failure(new Client({transports: ['webtransport']}).join(%s))", mispinned)
}

func TestSDKsOwnTests(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	sources, err := filepath.Glob(filepath.Join(repository, "sdk/js/test/*.test.ts"))
	must(t, err)
	command(t, ".", nodeTool(t, "esbuild"),
		append(sources, "--bundle", "--platform=node", "--format=esm", "--out-extension:.js=.mjs", "--outdir="+dir)...)
	built, err := filepath.Glob(filepath.Join(dir, "*.mjs"))
	must(t, err)
	output := command(t, repository, "node", append([]string{"--test", "--test-reporter=spec"}, built...)...)
	if t.Log(output); len(built) == 0 || strings.Contains(output, "pass 0") {
		t.Fatal("no test ran")
	}
}

const consumer = `import { Client, CulvertError, type Ticket } from "culvert";
import { sendFile } from "culvert/files";
import * as room from "culvert/room";
export { startVoice } from "culvert/voice";

export async function greet(ticket: Ticket): Promise<string> {
  const pipe = await new Client().join(ticket, { signal: AbortSignal.timeout(60_000) });
  await pipe.send("hello", { delivery: "reliable" });
  // @ts-expect-error The types know the deliveries.
  await pipe.send("hello", { delivery: "by post" }).catch(() => undefined);
  for await (const event of pipe) {
    if (event.type === "joined") return [event.from, typeof sendFile, typeof room, typeof CulvertError].join();
  }
  return "closed";
}
`

// installPackage returns a project outside the checkout that has installed the packed SDK.
func installPackage(t *testing.T) (project string) {
	t.Helper()
	npm, modules := testneed.Program(t, "npm"), filepath.Join(repository, "sdk/js/node_modules")
	if _, err := os.Stat(filepath.Join(modules, "ws")); err != nil {
		testneed.Missing(t, "npm ci to have been run in sdk/js")
	}
	source, project := t.TempDir(), t.TempDir()
	must(t, os.CopyFS(filepath.Join(source, "src"), os.DirFS(filepath.Join(repository, "sdk/js/src"))))
	for _, name := range []string{"package.json", "tsconfig.json", "README.md", "LICENSE"} {
		content, err := os.ReadFile(filepath.Join(repository, "sdk/js", name))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(source, name), content, 0o600))
	}
	modules, err := filepath.Abs(modules)
	must(t, errors.Join(err, os.Symlink(modules, filepath.Join(source, "node_modules")))) // in place of a download
	command(t, source, npm, "pack", "--offline", "--pack-destination", project, ".", filepath.Join(modules, "ws"))
	packed, _ := filepath.Glob(filepath.Join(project, "*.tgz"))
	must(t, os.WriteFile(filepath.Join(project, "package.json"), []byte(`{"type": "module"}`), 0o600))
	command(t, project, npm, append([]string{"install", "--offline", "--no-audit"}, packed...)...)
	return project
}

func TestPackedSDKInstallsTypeChecksAndJoins(t *testing.T) {
	t.Parallel()
	tsc, esbuild, project := nodeTool(t, "tsc"), nodeTool(t, "esbuild"), installPackage(t)
	must(t, os.WriteFile(filepath.Join(project, "game.ts"), []byte(consumer), 0o600))
	command(t, project, tsc, "--strict", "--noEmit", "--module", "nodenext", "--target", "es2022", "game.ts")
	command(t, project, esbuild, "game.ts", "--bundle", "--format=esm", "--outfile=game.js")

	dev := startDev(t)
	gopher := dev.join("m", "game", "gopher")
	newBrowser(t).open(serveFolder(t, project)).want("gopher,function,object,function",
		`return (await import("/game.js")).greet(%s)`, dev.ticket("m", "game", "alice"))
	if got := next(t, gopher, sdk.EventMessage); string(got.Data) != "hello" {
		t.Fatalf("got %+v", got)
	}
}
