package webtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/testneed"
)

// firefoxPreferences stop its background traffic. With no DNS, what they miss has nowhere to go.
const firefoxPreferences = `
user_pref("network.dns.disabled", true);
user_pref("network.trr.mode", 5);
user_pref("network.proxy.type", 0);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("services.settings.server", "data:,#remote-settings-dummy/v1");
user_pref("app.normandy.enabled", false);
user_pref("browser.newtabpage.enabled", false);
user_pref("browser.region.network.url", "");
user_pref("browser.safebrowsing.update.enabled", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("datareporting.healthreport.uploadEnabled", false);
user_pref("dom.push.connection.enabled", false);
user_pref("extensions.update.enabled", false);
user_pref("extensions.systemAddon.update.enabled", false);
user_pref("media.gmp-manager.updateEnabled", false);
`

// firefox is driven over WebDriver BiDi. It takes seconds to start, so all tests share one.
type firefox struct {
	start   sync.Once
	failure error
	home    string
	process *exec.Cmd

	inUse   sync.Mutex // held by one test at a time, as a tab in the background runs slowly
	calling sync.Mutex
	socket  *websocket.Conn
	lastID  int
}

var sharedFirefox firefox

func (f *firefox) launch(program string) (err error) {
	if f.home, err = os.MkdirTemp("", "culvert-firefox"); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(f.home, "user.js"), []byte(firefoxPreferences), 0o600); err != nil {
		return err
	}
	process := exec.Command(program, "--headless", "--no-remote", "--profile", f.home, "--remote-debugging-port=0", "about:blank")
	process.Env = []string{"HOME=" + f.home, "PATH=" + os.Getenv("PATH"), "MOZ_DISABLE_NONLOCAL_CONNECTIONS=1"}
	if err := process.Start(); err != nil {
		return err
	}
	f.process = process
	var server struct {
		Port int `json:"ws_port"`
	}
	for began := time.Now(); server.Port == 0; time.Sleep(50 * time.Millisecond) {
		text, _ := os.ReadFile(filepath.Join(f.home, "WebDriverBiDiServer.json")) // it is written once the port is open
		if json.Unmarshal(text, &server) != nil && time.Since(began) > 2*e2e.Patience {
			return errors.New("firefox did not open its WebDriver port")
		}
	}
	f.socket, _, err = new(websocket.Dialer).Dial(fmt.Sprintf("ws://127.0.0.1:%d/session", server.Port), nil) //nolint:bodyclose // it is in memory
	if err != nil {
		return err
	}
	return f.call("session.new", object{"capabilities": object{}}, nil)
}

func (f *firefox) stop() {
	if f.process != nil {
		if f.socket == nil || f.call("browser.close", object{}, nil) != nil {
			_ = f.process.Process.Kill()
		}
		defer time.AfterFunc(e2e.Patience, func() { _ = f.process.Process.Kill() }).Stop()
		_ = f.process.Wait()
	}
	_ = os.RemoveAll(f.home)
}

type object = map[string]any

// call takes the next message for its reply, since nothing subscribes to events.
func (f *firefox) call(method string, params object, result any) error {
	f.calling.Lock()
	defer f.calling.Unlock()
	f.lastID++
	_ = f.socket.SetReadDeadline(time.Now().Add(2 * e2e.Patience))
	reply := struct {
		Error, Message string
		Result         any
	}{Result: result}
	if err := errors.Join(f.socket.WriteJSON(object{"id": f.lastID, "method": method, "params": params}), f.socket.ReadJSON(&reply)); err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	if reply.Error != "" {
		return fmt.Errorf("%s: %s: %s", method, reply.Error, reply.Message)
	}
	return nil
}

// openInFirefox returns a tab that runs scripts. An uncaught exception fails the test.
func openInFirefox(t *testing.T, url string) *tab {
	t.Helper()
	f, program := &sharedFirefox, testneed.Program(t, "firefox-esr")
	f.start.Do(func() { f.failure = f.launch(program) })
	must(t, f.failure)
	var page struct{ Context string }
	must(t, f.call("browsingContext.create", object{"type": "tab"}, &page))
	t.Cleanup(func() { must(t, f.call("browsingContext.close", object{"context": page.Context}, nil)) })
	must(t, f.call("browsingContext.navigate", object{"context": page.Context, "url": url, "wait": "complete"}, nil))

	evaluate := func(expression string) []byte {
		t.Helper()
		var outcome struct {
			Result           struct{ Value string }
			ExceptionDetails *struct{ Text string }
		}
		must(t, f.call("script.evaluate", object{
			"expression": expression + ".then((value) => JSON.stringify(value ?? null))", "awaitPromise": true,
			"target": object{"context": page.Context},
		}, &outcome))
		if outcome.ExceptionDetails != nil {
			t.Fatalf("%s, from: %s", outcome.ExceptionDetails.Text, expression)
		}
		return []byte(outcome.Result.Value)
	}
	web := &tab{t, context.WithValue(t.Context(), evaluatorKey{}, evaluate)}
	web.exec(`globalThis.uncaught = [];
		onerror = (message) => void uncaught.push(message);
		onunhandledrejection = ({reason}) => void uncaught.push(String(reason))`)
	t.Cleanup(func() { web.want("[]", "return uncaught") })
	return web
}
