package webtest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/testneed"
)

// browser is one Chromium, with fake media devices.
type browser struct {
	*testing.T
	ctx context.Context
}

func newBrowser(t *testing.T, more ...chromedp.ExecAllocatorOption) *browser {
	t.Helper()
	options := append([]chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testneed.Program(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // as root it does not start otherwise
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		// No name leads anywhere but to this machine.
		chromedp.Flag("host-resolver-rules", "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"),
		chromedp.Flag("use-fake-device-for-media-stream", true), chromedp.Flag("use-fake-ui-for-media-stream", true),
		chromedp.Flag("autoplay-policy", "no-user-gesture-required"),
	}, chromedp.DefaultExecAllocatorOptions[:]...)
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(options, more...)...)
	t.Cleanup(stop)
	ctx, cancel := chromedp.NewContext(allocator)
	t.Cleanup(cancel)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	return &browser{t, ctx}
}

// tab is one page. An uncaught exception or a breach of its policy fails the test.
type tab struct {
	*testing.T
	ctx context.Context
}

// evaluatorKey finds, in the context of a Firefox tab, the function that awaits an expression and returns it as JSON.
type evaluatorKey struct{}

func (b *browser) open(url string) *tab {
	b.Helper()
	ctx, cancel := chromedp.NewContext(b.ctx, chromedp.WithNewWindow(true)) // so that every tab is visible
	if err := chromedp.Do(ctx); err != nil {
		b.Fatal(err)
	}
	messages := chromedp.Console(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if b.Logf("%s: %s", url, message.Text); message.Type == chromedp.ConsoleException ||
				strings.Contains(message.Text, "Content Security Policy") {
				b.Fail()
			}
		}
	})
	b.Cleanup(func() {
		cancel()
		watching.Wait()
	})
	t := &tab{b.T, ctx}
	t.do(chromedp.Navigate(url))
	return t
}

func run[T any](t *tab, action chromedp.Action[T]) T {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.ctx, 2*e2e.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func (t *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	run(t, chromedp.Steps(steps...))
}

// eval runs the body of an async function, in which each %s stands for an argument as JSON.
func eval[T any](t *tab, body string, args ...any) T {
	t.Helper()
	for i, arg := range args {
		text, err := json.Marshal(arg)
		if err != nil {
			t.Fatal(err)
		}
		args[i] = text
	}
	expression := fmt.Sprintf("(async () => {"+body+"\n})()", args...)
	evaluate, inFirefox := t.ctx.Value(evaluatorKey{}).(func(string) []byte)
	if !inFirefox {
		return run(t, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	}
	var result T
	must(t.T, json.Unmarshal(evaluate(expression), &result))
	return result
}

// exec is eval with no result.
func (t *tab) exec(body string, args ...any) {
	t.Helper()
	eval[chromedp.Void](t, body, args...)
}

// await waits for an expression to be true. Its arguments are as for eval.
func (t *tab) await(condition string, args ...any) {
	t.Helper()
	for began := time.Now(); !eval[bool](t, "return Boolean("+condition+")", append([]any{}, args...)...); {
		if time.Sleep(25 * time.Millisecond); time.Since(began) > e2e.Patience {
			t.Fatalf("still false: %s %v\nThe page says:\n%s", condition, args, eval[string](t, "return document.body.innerText"))
		}
	}
}

// awaitText waits for an element that matches the selector to show the text.
func (t *tab) awaitText(selector, text string) {
	t.Helper()
	t.await("[...document.querySelectorAll(%s)].some((e) => e.checkVisibility() && e.innerText.includes(%s))", selector, text)
}

// fitsAPhone checks that nothing scrolls sideways on a narrow screen.
func (t *tab) fitsAPhone(name string) {
	t.Helper()
	t.do(chromedp.EmulateViewport(360, 740))
	if width := eval[int](t, "return document.documentElement.scrollWidth"); width > 360 {
		t.Errorf("the page is %d pixels wide on a screen of 360", width)
	}
	t.photograph(name + "-phone")
	t.do(chromedp.EmulateViewport(1200, 760))
}

// photograph saves a screenshot if CULVERT_TEST_SCREENSHOTS names a folder.
func (t *tab) photograph(name string) {
	t.Helper()
	if dir := os.Getenv("CULVERT_TEST_SCREENSHOTS"); dir != "" {
		if err := os.WriteFile(filepath.Join(dir, name+".png"), run(t, chromedp.FullScreenshot(100)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}
