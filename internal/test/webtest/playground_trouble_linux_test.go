package webtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/files"
	"github.com/culvert/culvert/sdk/gameserver"
)

// startDevAgain starts another dev at the addresses of one that has ended.
func (s *server) startDevAgain() *server {
	s.t.Helper()
	port := func(address string) string {
		parsed, err := url.Parse(address)
		must(s.t, err)
		return parsed.Port()
	}
	return startServer(s.t, withSecrets, "dev", "--broker-port="+port(s.url),
		"--pipe-port="+port(strings.Fields(s.Stdout.Field("Relay"))[0]), "--port=0", "--http-port=0")
}

// awaitInView waits for an element to show the text on the screen, with the page scrolled to its end.
func (t *tab) awaitInView(selector, text string) {
	t.Helper()
	t.awaitText(selector, text)
	if top := eval[float64](t, `scrollTo(0, document.body.scrollHeight);
		return document.querySelector(%s).getBoundingClientRect().top`, selector); top < 0 {
		t.Errorf("%q is %.0f pixels above the screen", text, -top)
	}
}

func (t *tab) drop(paths ...string) {
	t.Helper()
	data := &input.DragData{Items: []*input.DragDataItem{}, Files: paths, DragOperationsMask: 1}
	for _, step := range []input.DispatchDragEventType{
		input.DispatchDragEventTypeDragEnter, input.DispatchDragEventTypeDragOver, input.DispatchDragEventTypeDrop,
	} {
		_, err := chromedp.Call(t.ctx, input.DispatchDragEvent, input.DispatchDragEventParams{Type: step, X: 100, Y: 300, Data: data})
		must(t.T, err)
	}
}

func (t *tab) awaitCount(selector string, count int) {
	t.Helper()
	t.await("[...document.querySelectorAll(%s)].filter((e) => e.checkVisibility()).length == %s", selector, count)
}

func TestPlaygroundTellsTheTruthWhenThingsGoWrong(t *testing.T) {
	t.Parallel()
	dev, b := startDev(t), newBrowser(t)
	alice := b.enter(dev.url, "alice", "websocket")
	alice.do(chromedp.EmulateViewport(390, 600))
	small, _ := randomFile(t, "notes.txt", 1000)

	// These share the tab, and each goes on from the one before.
	checkWhatCannotBeSentIsExplained(alice, small)
	checkChatKeepsTheReadersPlace(alice, dev)
	checkASenderCancelsForOneOrAll(alice, dev, small)
	checkAReceiverCancelsOrIsCutOff(alice, dev)
	checkUnsavedFilesStay(alice, dev, small)
	checkAnOutageShows(alice, b, dev)
}

func checkWhatCannotBeSentIsExplained(alice *tab, file string) {
	alice.drop(alice.TempDir())
	alice.awaitInView("#notice", "is a folder")

	alice.say("   ")
	alice.exec("document.querySelector('#line').focus(); document.execCommand('insertText', false, '😀'.repeat(2500))")
	alice.awaitText("#too-long", "2500 characters")
	alice.press("#line")
	if got := eval[string](alice, `const line = document.querySelector("#line"), kept = [...line.value].length;
		line.select(); document.execCommand("delete");
		return kept + " kept, " + document.querySelector("#lines").childElementCount + " sent"`); got != "2500 kept, 0 sent" {
		alice.Errorf("got %s", got)
	}
	alice.awaitCount("#too-long:not(:empty)", 0)

	huge, _ := randomFile(alice.T, "disc.iso", 0)
	must(alice.T, os.Truncate(huge, 1<<30+1))
	alice.drop(huge)
	alice.awaitText("#notice", "“disc.iso” is too large")

	alice.drop(file)
	alice.awaitInView("#notice", "Nobody else is here")
}

func checkChatKeepsTheReadersPlace(alice *tab, dev *server) {
	const atEnd = "lines.scrollTop > 0 && lines.scrollHeight - lines.scrollTop - lines.clientHeight < 2"
	chat := dev.join("playground", "chat", "gopher")
	for i := range 40 {
		must(alice.T, chat.Broadcast(fmt.Appendf(nil, "line %d", i), pipe.Reliable))
	}
	alice.await("lines.innerText.includes('line 39') && " + atEnd)
	alice.exec("await new Promise(requestAnimationFrame); lines.scrollTop = 20")
	must(alice.T, chat.Broadcast([]byte("one more"), pipe.Reliable))
	alice.awaitText("#newer", "Show new lines")
	if top := eval[int](alice, "await new Promise(requestAnimationFrame); return Math.round(lines.scrollTop)"); top != 20 {
		alice.Errorf("the chat jumped to %d", top)
	}
	alice.press("#newer")
	alice.await(atEnd)
	must(alice.T, chat.Leave(alice.Context()))
}

// clickInRow clicks a button of the newest transfer whose row has the text.
func (t *tab) clickInRow(text, button string) {
	t.Helper()
	t.exec(`const row = [...document.querySelectorAll("#transfers li")].find((e) => e.innerText.includes(%s));
		[...row.querySelectorAll("button")].find((e) => e.textContent === %s).click()`, text, button)
}

// awaitRow waits for the newest transfer whose row has the text to say the words.
func (t *tab) awaitRow(text, words string) {
	t.Helper()
	t.await(`[...document.querySelectorAll("#transfers li")].find((e) => e.innerText.includes(%s))?.innerText.includes(%s)`, text, words)
}

func checkASenderCancelsForOneOrAll(alice *tab, dev *server, file string) {
	quitter, taker := dev.join("playground", "files", "quitter"), dev.join("playground", "files", "taker")
	idler := dev.join("playground", "files", "idler")
	alice.awaitText("#roster", "idler")
	alice.awaitCount("#notice:not(:empty)", 0) // that nobody else is here
	alice.drop(file)
	next(alice.T, quitter, sdk.EventStream)
	must(alice.T, quitter.Leave(alice.Context()))
	alice.awaitRow("to quitter", "quitter has left")
	alice.photograph("playground-stuck")
	alice.clickInRow("to quitter", "Cancel")
	alice.awaitRow("to quitter", "Canceled")
	receiveFile(alice.T, taker)
	alice.awaitRow("to taker", "Sent")

	stream := next(alice.T, idler, sdk.EventStream).Stream
	must(alice.T, stream.Accept())
	_, err := stream.Read(make([]byte, 1))
	must(alice.T, err)
	alice.clickInRow("to idler", "Cancel for all")
	if _, err := io.ReadAll(stream); err == nil || !strings.Contains(err.Error(), "canceled") {
		alice.Errorf("the receiver got %v", err)
	}
	alice.awaitRow("to idler", "Canceled")
	alice.awaitRow("to taker", "Sent")
	must(alice.T, errors.Join(taker.Leave(alice.Context()), idler.Leave(alice.Context())))
}

func checkAReceiverCancelsOrIsCutOff(alice *tab, dev *server) {
	// At this rate the file would take minutes.
	sender := dev.joinAs("playground", gameserver.Member{Player: "slow", Pipe: "files", BytesPerSecond: 16_000})
	file, _ := randomFile(alice.T, "film.bin", 4_000_000)
	result := make(chan error, 1)
	begin := func(name string) {
		go func() {
			_, err := files.Send(alice.Context(), sender, file, []string{"alice"}, files.SendOptions{Name: name})
			result <- err
		}()
		alice.awaitRow(name, "Cancel")
		alice.await("document.querySelector('#transfers progress').value > 0")
	}
	begin("unwanted.bin")
	alice.clickInRow("unwanted.bin", "Cancel")
	if err := <-result; !errors.Is(err, files.ErrCanceled) {
		alice.Errorf("the sender got %v", err)
	}
	alice.awaitRow("unwanted.bin", "Canceled")
	alice.awaitCount("#transfers :is(a, button, progress)", 0)

	begin("cut.bin")
	must(alice.T, dev.game.Kick(alice.Context(), "playground", "slow", ""))
	alice.awaitRow("cut.bin", "Interrupted. It goes on if slow sends the rest.")
	<-result
}

func checkUnsavedFilesStay(alice *tab, dev *server, file string) {
	const most = 100
	sender := dev.join("playground", "files", "gopher")
	send := func(name string) error {
		_, err := files.Send(alice.Context(), sender, file, []string{"alice"}, files.SendOptions{Name: name})
		return err
	}
	var sending sync.WaitGroup
	for i := range most - 2 {
		sending.Go(func() {
			if err := send(fmt.Sprint(i)); err != nil {
				alice.Error(err)
			}
		})
	}
	sending.Wait()
	must(alice.T, errors.Join(send("notes.txt"), send("notes.txt"))) // the same file again gets a row of its own
	alice.awaitCount("#transfers a", most)
	if err := send("too many"); err == nil || !strings.Contains(err.Error(), "too many unsaved files") {
		alice.Errorf("a file past the limit got %v", err)
	}
	alice.awaitInView("#notice", "Save or discard some")

	namesake := dev.join("playground", "chat", "alice")
	alice.awaitText("#notice", "Another tab has joined with your name")
	alice.awaitCount("#transfers a", most)
	const warnsOfClosing = "return !dispatchEvent(new Event('beforeunload', {cancelable: true}))"
	alice.exec("[...document.querySelectorAll('#transfers button')].slice(1).forEach((discard) => discard.click())")
	alice.photograph("playground-replaced")
	if !eval[bool](alice, warnsOfClosing) || len(alice.save("notes.txt")) != 1000 || eval[bool](alice, warnsOfClosing) {
		alice.Error("the page must warn of closing until the file is saved, and no longer")
	}
	must(alice.T, errors.Join(sender.Leave(alice.Context()), namesake.Leave(alice.Context())))
	alice.exec("document.querySelector('#name').value = 'alicia'")
	alice.press("#enter")
	alice.awaitText("#roster li", "alicia (you)")
}

func checkAnOutageShows(alice *tab, b *browser, dev *server) {
	const picture = `canvas[aria-label="Camera of alicia"]`
	bob, late := b.enter(dev.url, "bob", "websocket"), b.open(dev.url)
	bob.do(chromedp.EmulateViewport(1280, 720))
	photograph := func(name string) {
		alice.exec("scrollTo(0, 0)")
		alice.photograph("playground-" + name + "-390")
		bob.photograph("playground-" + name + "-1280")
	}
	alice.press("#camera")
	bob.awaitCount(picture, 1)

	dev.Signal(syscall.SIGSTOP)
	alice.press("#camera")
	alice.say("Held up")
	alice.awaitInView("#outage", "not answering")
	alice.awaitText("#lines .pending", "Held up Sending…")
	bob.awaitCount(picture, 0)
	dev.Signal(syscall.SIGCONT)
	bob.awaitText("#lines", "alicia Held up")
	alice.awaitCount("#lines .pending, #lines .problem, #outage:not(:empty)", 0)

	// Bob stays out until alicia is back, so that her line cannot reach him.
	bob.exec(offline)
	dev.Kill()
	alice.awaitInView("#outage", "Reconnecting…")
	alice.say("Anyone?")
	alice.awaitText("#lines .pending", "Anyone? Sending…")
	alice.want(true, `const box = (selector) => document.querySelector(selector).getBoundingClientRect();
		return box("#line").top - box("#lines .pending").bottom < 40`)
	bob.await("getComputedStyle(document.querySelector('#roster li + li')).borderStyle === 'dashed'")
	late.await("document.activeElement.id == 'name'")
	late.do(chromedp.KeyEvent("carol" + kb.Enter))
	late.awaitText("#notice", "The server cannot be reached.")
	photograph("outage")

	dev.startDevAgain()
	alice.awaitCount("#outage:not(:empty)", 0)
	bob.exec(online)
	alice.awaitText("#lines p", "Anyone? It may not have reached bob.")
	alice.awaitText("#lines", "bob left\n\nbob joined")
	alice.say("Back again")
	bob.awaitText("#lines", "alicia Back again")
	alice.awaitCount("#lines .pending", 0)
	bob.awaitCount("#outage:not(:empty)", 0)
	photograph("recovered")
}

func TestCancelingADownloadFreesWhatHadCome(t *testing.T) {
	t.Parallel()
	dev := startDev(t)
	alice := newBrowser(t).enter(dev.url, "alice", "websocket")
	alice.do(chromedp.EmulateViewport(390, 600))
	file, _ := randomFile(t, "film.bin", 4_000_000) // minutes' worth, at the sender's rate

	// begin sends until the page has some of the file, and returns what takes the sender away.
	begin := func(wantResumed bool) (leave func()) {
		t.Helper()
		sender := dev.joinAs("playground", gameserver.Member{Player: "slow", Pipe: "files", BytesPerSecond: 16_000})
		moved, stop := context.WithCancel(t.Context())
		defer stop()
		var resumed atomic.Bool
		ended := make(chan error, 1)
		go func() {
			_, err := files.Send(t.Context(), sender, file, []string{"alice"}, files.SendOptions{Progress: func(at files.Progress) {
				if resumed.Store(at.Resumed > 0); at.Done > at.Resumed {
					stop()
				}
			}})
			ended <- err
		}()
		select {
		case <-moved.Done():
		case err := <-ended:
			t.Fatalf("the sender got %v", err)
		}
		if resumed.Load() != wantResumed {
			t.Fatalf("resumed is %t, want %t", !wantResumed, wantResumed)
		}
		return func() {
			must(t, sender.Leave(t.Context()))
			<-ended
		}
	}
	interrupt := func(wantResumed bool) {
		t.Helper()
		begin(wantResumed)()
		alice.awaitRow("film.bin", "Interrupted")
		alice.awaitRow("film.bin", "Cancel")
	}
	cancel := func() {
		t.Helper()
		alice.clickInRow("film.bin", "Cancel")
		alice.awaitRow("film.bin", "Canceled")
		alice.awaitCount("#transfers :is(button, progress)", 0)
	}

	interrupt(false)
	interrupt(true)
	alice.photograph("playground-interrupted")
	cancel()

	leave := begin(false)
	cancel() // while it runs
	leave()

	// Nothing can resume after the match.
	interrupt(false)
	alice.press("#leave")
	alice.awaitRow("film.bin", "no longer in the match")
	alice.awaitCount("#transfers button", 0)
}
