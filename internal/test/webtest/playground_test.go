package webtest

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	devtools "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/files"
)

const markup = "<img src=x onerror=alert(1)>"

// enter joins by keyboard alone.
func (b *browser) enter(url, player, transport string) *tab {
	b.Helper()
	t := b.open(url)
	t.exec("document.querySelector('#transport').value = %s", transport)
	t.await("document.activeElement.id == 'name'")
	t.do(chromedp.KeyEvent(player + kb.Enter))
	t.awaitText("#roster li", player+" (you)")
	return t
}

func (t *tab) say(line string) { t.do(chromedp.SendKeys(chromedp.CSS("#line"), line+kb.Enter)) }

func (t *tab) press(selector string) { t.do(chromedp.SendKeys(chromedp.CSS(selector), kb.Enter)) }

func next(t *testing.T, p *sdk.Pipe, kind sdk.EventKind) sdk.Event {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), e2e.Patience)
	defer cancel()
	for event := range p.Events(ctx) {
		if event.Kind == kind {
			return event
		}
	}
	t.Fatalf("no %v event came (%v)", kind, p.Err())
	return sdk.Event{}
}

func randomFile(t *testing.T, name string, size int) (path string, data []byte) {
	path, data = filepath.Join(t.TempDir(), name), make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	must(t, os.WriteFile(path, data, 0o600))
	return path, data
}

// receiveFile takes offers until one is saved, and returns what it holds.
func receiveFile(t *testing.T, p *sdk.Pipe) []byte {
	t.Helper()
	folder, err := files.OpenFolder(t.TempDir())
	must(t, err)
	defer folder.Close()
	for {
		got, err := folder.Receive(t.Context(), next(t, p, sdk.EventStream).Stream, files.ReceiveOptions{})
		if t.Logf("received %s: %v", got.Name, err); err == nil {
			data, err := os.ReadFile(got.Path)
			must(t, err)
			return data
		}
	}
}

// save clicks a tab's link to a file, and returns what the browser writes.
func (t *tab) save(name string) []byte {
	t.Helper()
	dir := t.TempDir()
	_, err := chromedp.CallBrowser(t.ctx, devtools.SetDownloadBehavior,
		devtools.SetDownloadBehaviorParams{Behavior: devtools.SetDownloadBehaviorBehaviorAllow, DownloadPath: dir})
	must(t.T, err)
	// A file gives way to a busy page, so only a transfer that stands still has failed.
	const saved, progress = `[...document.querySelectorAll("#transfers a")].some((a) => a.checkVisibility())`,
		`[...document.querySelectorAll("#transfers progress")].map((bar) => bar.value).join()`
	for !eval[bool](t, "return "+saved) {
		t.await(saved+" || "+progress+" !== %s", eval[string](t, "return "+progress))
		time.Sleep(100 * time.Millisecond)
	}
	t.press("#transfers a")
	for began := time.Now(); time.Since(began) < e2e.Patience; time.Sleep(25 * time.Millisecond) {
		if data, err := os.ReadFile(filepath.Join(dir, name)); err == nil && len(data) > 0 {
			return data
		}
	}
	t.Fatal("the browser saved no file")
	return nil
}

// Not parallel: a starved page drops its voice and video.
func TestTwoTabsAndAGoMemberShareThePlayground(t *testing.T) {
	shared := newBrowser(t)
	for transport, shown := range map[string]string{"": "WebTransport", "websocket": "WebSocket"} {
		t.Run(shown, func(t *testing.T) {
			dev, b := startDev(t), &browser{t, shared.ctx}
			alice := b.enter(dev.url, "alice", transport)
			bob := b.enter(strings.Replace(dev.url, "127.0.0.1", "localhost", 1), "bob", transport)
			chat, voice, video := dev.join("playground", "chat", "gopher"), dev.join("playground", "voice", "gopher"),
				dev.join("playground", "video", "gopher")
			alice.awaitText("#link", shown+" · round trip")
			bob.awaitText("#roster", "gopher")

			alice.say("Can you hear me?")
			bob.awaitText("#lines", "alice Can you hear me?")
			if got := next(t, chat, sdk.EventMessage); got.From != "alice" || string(got.Data) != "Can you hear me?" {
				t.Fatalf("got %+v", got)
			}
			must(t, chat.Broadcast([]byte("Hello from Go."), pipe.Reliable))
			bob.awaitText("#lines", "gopher Hello from Go.")

			// The file goes first. It gives way to voice and video, which on a busy machine leave it next to nothing.
			path, data := randomFile(t, "replay.bin", 300_000) // more than a chunk, yet soon over for a page that is starved
			inbox := dev.join("playground", "files", "gopher")
			described, err := dev.game.Match(t.Context(), "playground") // it takes long enough for alice to hear of the join
			if must(t, err); described.Members[0].Link.Transport != strings.ToLower(shown) {
				t.Fatalf("the relay sees %+v", described.Members[0])
			}
			alice.do(chromedp.SetUploadFiles(chromedp.CSS("#file"), []string{path}))
			if !bytes.Equal(receiveFile(t, inbox), data) || !bytes.Equal(bob.save("replay.bin"), data) {
				t.Fatal("a copy of the file differs")
			}
			alice.await("document.querySelector('#transfers').innerText.split('Sent').length == 3")

			alice.press("#talk")
			alice.press("#camera")
			// The meter shows who is speaking, and the fake camera's picture is mostly green.
			bob.await(`document.querySelector('meter[aria-label="Voice of alice"]').value > 0.2`)
			bob.await(`(() => {
				const canvas = document.querySelector('canvas[aria-label="Camera of alice"]'), seen = globalThis.seen ??= new Set();
				const [red, green, blue] = canvas.getContext("2d").getImageData(canvas.width - 5, canvas.height - 5, 1, 1).data;
				if (green > 80 && green > 2 * (red + blue)) seen.add(canvas.toDataURL());
				return seen.size >= 5;
			})()`)
			for p, delivery := range map[*sdk.Pipe]pipe.Delivery{voice: pipe.Unreliable, video: pipe.Sequenced} {
				if got := next(t, p, sdk.EventMessage); got.From != "alice" || got.Delivery != delivery {
					t.Fatalf("got %+v", got)
				}
			}

			bob.do(chromedp.EmulateViewport(1200, 600))
			bob.photograph("playground-" + shown)
			bob.fitsAPhone("playground")

			alice.press("#camera")
			bob.await(`document.querySelector('canvas[aria-label="Camera of alice"]').hidden`)
			alice.press("#leave")
			bob.awaitText("#lines", "alice left")
		})
	}
}

func TestPlaygroundKeepsTextAsTextAndSaysWhatIsMissing(t *testing.T) {
	t.Parallel()
	dev := startDev(t)
	alice := newBrowser(t, chromedp.Flag("use-fake-device-for-media-stream", "device-count=0")).enter(dev.url, "alice", "")
	must(t, dev.join("playground", "chat", markup).Broadcast([]byte(markup), pipe.Reliable))
	alice.awaitText("#roster", markup)
	alice.awaitText("#lines", markup+" "+markup)
	path, _ := randomFile(t, "x", 1000)
	_, err := files.Send(t.Context(), dev.join("playground", "files", markup), path, []string{"alice"}, files.SendOptions{Name: markup})
	must(t, err)
	alice.awaitText("#transfers", "_img src=x onerror=alert(1)_ 1.0 kB from "+markup)
	if images := eval[int](alice, "return document.querySelectorAll('main img').length"); images > 0 {
		t.Fatalf("the page has %d images", images)
	}

	alice.press("#camera")
	alice.awaitText("#notice", "No camera was found.")
	alice.exec(`navigator.mediaDevices.getUserMedia = () => Promise.reject(new DOMException("", "NotFoundError"))`)
	alice.press("#talk")
	alice.awaitText("#notice", "No microphone was found.")
	alice.exec("delete globalThis.AudioEncoder")
	alice.press("#talk")
	alice.awaitText("#notice", "This browser cannot encode Opus")

	must(t, dev.game.Kick(t.Context(), "playground", "alice", ""))
	alice.awaitText("#notice", "You were kicked")
	alice.awaitText("#join", "Your name")
	alice.fitsAPhone("playground-join")
}

func TestPlaygroundTicketsAreForItsOwnPageAlone(t *testing.T) {
	t.Parallel()
	dev := startDev(t)
	own := strings.TrimPrefix(dev.url, "http://")
	rebound := strings.Replace(own, "127.0.0.1", "rebound.test", 1)
	call := func(server *server, method, path, host, origin string) (*http.Response, string) {
		request, err := http.NewRequest(method, server.url+path, strings.NewReader(`{"player": "mallory"}`))
		must(t, err)
		if request.Host = host; origin != "" {
			request.Header.Set("Origin", origin)
		}
		reply, err := http.DefaultClient.Do(request)
		must(t, err)
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		must(t, err)
		return reply, string(body)
	}
	for _, c := range []struct {
		host, origin string
		gets         bool
	}{
		{own, dev.url, true}, {own, "", false}, {own, "null", false}, {own, "http://127.0.0.1:1", false},
		{own, "https://elsewhere.test", false}, {rebound, "http://" + rebound, false}, {rebound, dev.url, false},
	} {
		reply, body := call(dev, http.MethodPost, "/playground/tickets", c.host, c.origin) //nolint:bodyclose // call does
		if strings.Contains(body, `"token"`) != c.gets || reply.Header.Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("%+v got %s %.80s", c, reply.Status, body)
		}
	}

	serve := startServer(t, withSecrets, "serve", "--bind=127.0.0.1", "--broker-port=0", "--pipe-port=0", "--port=0", "--http-port=0")
	for _, path := range []string{"/playground", "/playground/main.js", "/playground/tickets"} {
		if reply, _ := call(serve, http.MethodGet, path, "", ""); reply.StatusCode != http.StatusNotFound { //nolint:bodyclose // call does
			t.Errorf("serve answers %s with %s", path, reply.Status)
		}
	}
}
