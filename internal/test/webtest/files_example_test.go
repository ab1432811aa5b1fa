package webtest

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/files"
)

func TestDocumentedReceiverWaitsForThePlayer(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(repository, "docs/browser.md"))
	must(t, err)
	example := regexp.MustCompile("(?s)const downloads = .*?\n```").Find(page)
	inPipe(t, func(t *testing.T, _ *server, web *tab, gopher *sdk.Pipe) {
		web.exec(`globalThis.confirm = () => false; // as in a hidden tab
			const use = (file) => (globalThis.got = file.name), report = (error) => (globalThis.got = error.message);
			next(p, "stream").then((event) => {` + string(example[:len(example)-len("```")]) + `})`)
		path, _ := randomFile(t, "map.bin", 2000)
		var sending errgroup.Group
		sending.Go(func() error {
			_, err := files.Send(t.Context(), gopher, path, []string{"Zoë"}, files.SendOptions{})
			return err
		})
		web.await(`document.querySelector("button") || globalThis.got`)
		web.exec(`document.querySelector("button")?.click()`)
		must(t, sending.Wait())
		web.await(`globalThis.got == "map.bin" && !document.querySelector("button")`)
	})
}
