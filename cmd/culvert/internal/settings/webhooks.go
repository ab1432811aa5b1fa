package settings

import (
	"errors"
	"fmt"
	"strings"

	"github.com/culvert/culvert/internal/util/textfile"
)

const webhooksVariable = "CULVERT_WEBHOOKS"

// Webhooks returns each app's URL. Commas or line ends separate them, and a bare URL belongs to the app "default".
func Webhooks() (map[string]string, error) {
	entries, err := readList(webhooksVariable, textfile.Value)
	if errors.Is(err, textfile.ErrOnlyComments) {
		return nil, nil
	}
	urls := map[string]string{}
	for i, entry := range entries {
		app, url, _ := strings.Cut(entry, ":")
		if strings.HasPrefix(url, "//") {
			app, url = "default", entry
		}
		app, url = strings.TrimSpace(app), strings.TrimSpace(url)
		if !strings.Contains(url, "://") {
			return nil, fmt.Errorf("%s: entry %d has no URL: write app:https://host/path, with %%2C for a comma", sourceOf(webhooksVariable), i+1)
		} else if urls[app] != "" {
			return nil, fmt.Errorf("%s names app %q twice: give each app one URL", sourceOf(webhooksVariable), app)
		}
		urls[app] = url
	}
	return urls, err
}
