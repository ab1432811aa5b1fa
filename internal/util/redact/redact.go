// Package redact takes secrets out of text that is about to be printed. Errors quote the values that they refuse, and
// any value may be a secret that was put in the wrong place.
package redact

import (
	"cmp"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	mark = "[hidden]"
	// A shorter secret may be an ordinary word, and hiding that everywhere would give it away.
	minLength = 12
)

var (
	privateKey  = regexp.MustCompile(`-----BEGIN [A-Z0-9 ]*PRIVATE KEY(.*?-----END [A-Z0-9 ]*-----|.*)`)
	credentials = regexp.MustCompile(`://[^\s"]*@`)
	queryValue  = regexp.MustCompile(`(?i)([?&]\w*(?:password|token|secret|key)=)[^\s&"]+`)
)

// Secrets hides those that it has been given, private keys, and the credentials in URLs. The zero value is ready,
// and is safe for concurrent use.
type Secrets struct {
	mu       sync.Mutex
	forms    map[string]bool
	replacer *strings.Replacer // nil when forms has changed
}

// Add makes secrets known.
func (s *Secrets) Add(secrets ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.forms == nil {
		s.forms = map[string]bool{}
	}
	for _, secret := range secrets {
		switch quoted := strconv.Quote(secret); {
		case len(secret) >= minLength: // hosts and regions are printed in lower case
			s.forms[secret], s.forms[strings.ToLower(secret)], s.forms[quoted[1:len(quoted)-1]] = true, true, true
		case secret != "":
			s.forms[quoted] = true
		}
	}
	s.replacer = nil
}

// Hide returns lines of text without their secrets.
func (s *Secrets) Hide(text string) string {
	text = s.currentReplacer().Replace(privateKey.ReplaceAllString(text, mark))
	text = credentials.ReplaceAllString(text, "://"+mark+"@")
	if strings.Contains(text, "?") { // spares most lines a search that has no fixed prefix
		text = queryValue.ReplaceAllString(text, "${1}"+mark)
	}
	return text
}

func (s *Secrets) currentReplacer() *strings.Replacer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replacer == nil {
		var pairs []string
		longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
		for _, form := range slices.SortedFunc(maps.Keys(s.forms), longestFirst) {
			pairs = append(pairs, form, mark)
		}
		s.replacer = strings.NewReplacer(pairs...)
	}
	return s.replacer
}

// Writer hides the secrets in each write to out, which must be of whole lines.
func (s *Secrets) Writer(out io.Writer) io.Writer { return writer{s, out} }

type writer struct {
	secrets *Secrets
	out     io.Writer
}

func (w writer) Write(lines []byte) (int, error) {
	if _, err := io.WriteString(w.out, w.secrets.Hide(string(lines))); err != nil {
		return 0, err
	}
	return len(lines), nil
}

var (
	encoded   = regexp.MustCompile(`[\w+/-]{20,}=*`)
	unbroken  = regexp.MustCompile(`[[:alnum:]]{12,}`)
	unwordish = regexp.MustCompile(`\d|[[:alnum:]]{20}`)
)

// RandomParts returns what looks like hex, base64, a UUID or a part of a token in a value that is not a path.
func RandomParts(value string) []string {
	if InExistingFolder(value) {
		return nil
	}
	return slices.DeleteFunc(encoded.FindAllString(value, -1), func(part string) bool {
		return !slices.ContainsFunc(unbroken.FindAllString(part, -1), unwordish.MatchString)
	})
}

// InExistingFolder reports whether a value is plainly a path. The root and the current folder show nothing, as
// any text names a file in one of them.
func InExistingFolder(value string) bool {
	for dir := filepath.Dir(value); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(dir); err == nil {
			return true
		}
	}
	return false
}
