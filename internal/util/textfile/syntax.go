package textfile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// closingQuotes has the curly ones too, which chat programs and word processors put in.
var closingQuotes = map[rune]rune{'"': '"', '\'': '\'', '`': '`', '“': '”', '‘': '’'}

const quotes = "\"'`“”‘’"

// ErrStrayQuote refuses a value that begins or ends with a quote, but is not inside a pair.
var ErrStrayQuote = errors.New(
	"has quotes that do not pair up: remove them, or put a value that really has one inside quotes of the other kind")

var (
	// The other two marks need their space, as a random secret may begin with either.
	commentLine     = regexp.MustCompile(`(?m)^[\t\p{Zs}]*(#|(//|;)([ \t]|$)).*`)
	trailingComment = regexp.MustCompile(`[\t\p{Zs}]+#.*`)
	commentedItem   = regexp.MustCompile(`,\s*#.*`)
)

// WithoutComments empties each line that is a comment.
func WithoutComments(text string) string { return commentLine.ReplaceAllString(text, "") }

// Unquote removes the space and one pair of quotes around text, and a comment after them. Shells do that, but
// Docker's --env-file and Windows' set do not.
func Unquote(text string) (_ string, quoted bool) {
	text = strings.TrimSpace(text)
	opening, size := utf8.DecodeRuneInString(text)
	closing, opens := closingQuotes[opening]
	if !opens {
		return text, false
	}
	inside, after, closes := strings.Cut(text[size:], string(closing))
	if !closes || trailingComment.ReplaceAllString(after, "") != "" {
		return text, false
	}
	return inside, true
}

// Value is [Unquote] for a secret, where a quote that is left over would be a silent mistake.
func Value(text string) (string, error) {
	value, quoted := Unquote(text)
	if !quoted && strings.Trim(value, quotes) != value {
		return "", ErrStrayQuote
	}
	return strings.TrimSpace(value), nil
}

// Line is [Value] for a line of a file, which may end in a comment.
func Line(line string) (string, error) { return Value(cutComment(line)) }

// AsLine returns a value as a line that [Line] reads back whole. It is not ok if the value needs quotes and holds every kind.
func AsLine(value string) (line string, ok bool) {
	for _, pair := range [][2]string{{"", ""}, {`"`, `"`}, {"'", "'"}, {"`", "`"}, {"“", "”"}} {
		line = pair[0] + value + pair[1]
		if read, err := Line(WithoutComments(line)); err == nil && read == value {
			return line, true
		}
	}
	return "", false
}

func cutComment(line string) string {
	line = strings.TrimSpace(line)
	if inside, quoted := Unquote(line); quoted {
		opening, _ := utf8.DecodeRuneInString(line)
		return string(opening) + inside + string(closingQuotes[opening])
	}
	return trailingComment.ReplaceAllString(line, "")
}

// List returns the items of text, which commas or line ends separate, each as clean makes it. Comments are left out,
// and so are quotes around the whole text or a line.
func List(text string, clean func(item string) (string, error)) (items []string, _ error) {
	if text = strings.TrimSpace(strings.ReplaceAll(text, "\r", "\n")); strings.Contains(text, "\n") {
		text, _ = Unquote(text)
	}
	for line := range strings.Lines(WithoutComments(text)) {
		line = cutComment(line)
		if inside, quoted := Unquote(line); quoted && strings.Contains(inside, ",") {
			line = inside
		}
		for item := range strings.SplitSeq(commentedItem.ReplaceAllString(line, ""), ",") {
			item, err := clean(item)
			if err != nil {
				return nil, fmt.Errorf("entry %d %w", len(items)+1, err)
			}
			if item != "" {
				items = append(items, item)
			}
		}
	}
	return items, nil
}
