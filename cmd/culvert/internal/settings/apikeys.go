package settings

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/internal/util/redact"
	"github.com/culvert/culvert/internal/util/textfile"
)

// APIKeys returns the keys that a broker accepts, if any are set. Commas or line ends separate them.
func APIKeys() ([]broker.APIKey, error) {
	text, err := Text(APIKeysVariable)
	if errors.Is(err, textfile.ErrOnlyComments) {
		return nil, nil
	} else if err != nil || text == "" {
		return nil, err
	}
	return ParseAPIKeys(text)
}

// ParseAPIKeys takes the text of the variable or its file.
func ParseAPIKeys(text string) ([]broker.APIKey, error) {
	entries, err := parseList(text, sourceOf(APIKeysVariable), cleanAPIKey)
	if err != nil && !errors.Is(err, textfile.ErrOnlyComments) { // commenting out the last key revokes it too
		return nil, err
	}
	keys, err := broker.ParseAPIKeys(strings.Join(entries, ","))
	if err != nil {
		if slices.ContainsFunc(keys, func(key broker.APIKey) bool { return strings.ContainsAny(key.Key, " \t") }) {
			err = fmt.Errorf("%w; a comment starts with #", err)
		}
		return nil, fmt.Errorf("%s: %w", sourceOf(APIKeysVariable), err)
	}
	for _, key := range keys {
		Secrets.Add(key.Key)
		judge(APIKeysVariable, key.Key)
	}
	return keys, nil
}

var (
	// markedApp matches what other formats put before a comment or an item, which would become part of the app's name.
	markedApp = regexp.MustCompile(`^([#;/*!%<[{-]|(?i:rem)\s)`)
	nextEntry = regexp.MustCompile(`[;|][\w.-]+:`)
)

// cleanAPIKey returns an entry as app:key. Quotes may be around the entry, or around either half.
func cleanAPIKey(entry string) (string, error) {
	entry, _ = textfile.Unquote(entry)
	if entry = strings.TrimSpace(entry); entry == "" {
		return "", nil
	}
	app, key, named := strings.Cut(entry, ":")
	if !named {
		app, key = "default", entry
	}
	app, appErr := textfile.Value(app)
	key, keyErr := textfile.Value(key)
	switch {
	case appErr != nil || keyErr != nil:
		return "", textfile.ErrStrayQuote
	case markedApp.MatchString(app):
		return "", errors.New("has a mark before its app: write app:key, or start the line with # to turn the key off")
	case nextEntry.MatchString(key):
		return "", errors.New("seems to hold several keys: separate them with commas or line ends")
	case len(key) < minSecretLength && len(app) >= 2*minSecretLength && len(redact.RandomParts(app)) > 0:
		return "", errors.New("seems to have its key first, where logs would show it: write app:key")
	}
	return app + ":" + key, nil
}
