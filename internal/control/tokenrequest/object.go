package tokenrequest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/util/spelling"
	"github.com/culvert/culvert/pipe"
)

// object reads one JSON object strictly, and keeps its first fault. Decoding into a struct would not do: it
// ignores case, lets a repeated field win, and rewrites invalid text so that two names become one.
type object struct {
	path   string // empty for the body itself
	fields map[string]json.RawMessage
	err    *api.Error
}

// readObject, given no known fields, takes any names as fields.
func readObject(path string, text []byte, known ...string) *object {
	o := &object{path: path, fields: map[string]json.RawMessage{}}
	subject := cmp.Or(path, "the body")
	text = bytes.TrimPrefix(text, []byte("\ufeff")) // a body saved on Windows, or written by .NET's StreamWriter
	if path == "" && !json.Valid(text) {            // any other object is a part of that one
		err := json.Unmarshal(text, new(json.RawMessage))
		o.err = refuse(api.ErrInvalidRequest, "%s is not valid JSON (%v): send one object", subject, err)
		return o
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		o.err = refuse(api.ErrInvalidRequest, "%s must be a JSON object, with the fields %s", subject, strings.Join(known, ", "))
	}
	for o.err == nil && decoder.More() {
		// The text is valid JSON, so neither read can fail.
		start := decoder.InputOffset()
		key, _ := decoder.Token()
		literal := text[start:decoder.InputOffset()]
		field, _ := key.(string)
		var value json.RawMessage
		_ = decoder.Decode(&value)
		switch {
		case known != nil && !slices.Contains(known, field):
			o.err = unknownField(subject, field, known)
		case known == nil && checkDecodedName(literal, field) != nil:
			o.err = refuse(api.ErrInvalidRequest, "the name %.64q in %s %v", field, subject, checkDecodedName(literal, field))
		case o.fields[field] != nil:
			o.fail(field, "is given twice: keep one")
		}
		o.fields[field] = value
	}
	return o
}

func (o *object) fail(field, format string, args ...any) {
	if o.path != "" {
		field = o.path + "." + field
	}
	if o.err == nil {
		o.err = refuse(api.ErrInvalidRequest, "%s "+format, append([]any{field}, args...)...)
	}
}

// value treats null as absent, since many serialisers write an unset field that way.
func (o *object) value(field string) json.RawMessage {
	if value := o.fields[field]; string(value) != "null" {
		return value
	}
	return nil
}

func (o *object) optionalName(field string) string {
	if value := o.value(field); value == nil || string(value) == `""` {
		return ""
	}
	return o.name(field)
}

func (o *object) name(field string) string {
	name, err := readName(o.fields[field])
	if err != nil {
		o.fail(field, "%v", err)
	}
	return name
}

func readName(value json.RawMessage) (name string, _ error) {
	switch {
	case value == nil || string(value) == "null":
		return "", fmt.Errorf("is missing: give a name of 1 to %d bytes", pipe.MaxNameSize)
	case value[0] == '-' || '0' <= value[0] && value[0] <= '9':
		name = string(value) // never through a float, which would round a 64-bit id
	case value[0] == '"' && !bytes.ContainsRune(value, '\\'):
		name = string(value[1 : len(value)-1])
	case json.Unmarshal(value, &name) != nil:
		return "", errors.New("must be a string or a number")
	default:
		return name, checkDecodedName(value, name)
	}
	return name, pipe.CheckName(name)
}

func checkDecodedName(literal []byte, name string) error {
	if wasRepaired(string(literal), name) {
		return errors.New("is not valid UTF-8: encode it as text, with no lone surrogate")
	}
	return pipe.CheckName(name)
}

// wasRepaired reports whether decoding put in a replacement character that the sender did not write.
func wasRepaired(literal, decoded string) bool {
	const replacement = "\uFFFD"
	escapes := strings.ReplaceAll(literal, `\\`, "_")
	written := strings.Count(literal, replacement) + strings.Count(strings.ToLower(escapes), `\ufffd`)
	return strings.Count(decoded, replacement) > written
}

func (o *object) boolean(field string, fallback bool) bool {
	if value := o.value(field); value != nil && json.Unmarshal(value, &fallback) != nil {
		o.fail(field, "must be true or false")
	}
	return fallback
}

// integer takes 60.0 as well as 60, since some engines have only one type of number.
func (o *object) integer(field string, fallback, least, most int) int {
	value := o.value(field)
	if value == nil {
		return fallback
	}
	var n float64
	if json.Unmarshal(value, &n) != nil || n != math.Trunc(n) || n < float64(least) || n > float64(most) {
		o.fail(field, "must be a whole number from %d to %d, or be left out", least, most)
		return fallback
	}
	return int(n)
}

func (o *object) list(field string, most int) []json.RawMessage {
	var items []json.RawMessage
	if json.Unmarshal(o.value(field), &items) != nil || len(items) == 0 {
		o.fail(field, "must be a list of 1 to %d objects", most)
	} else if len(items) > most {
		o.fail(field, "has %d entries, and the limit is %d: split the request", len(items), most)
	}
	return items
}

func unknownField(subject, field string, known []string) *api.Error {
	field = field[:min(len(field), 64)]
	cure := "remove it."
	if meant := spelling.Nearest(field, known); meant != "" {
		cure = `did you mean "` + meant + `"?`
	}
	return refuse(api.ErrUnknownField, "%s has the unknown field %q: %s The fields are %s",
		subject, field, cure, strings.Join(known, ", "))
}

func refuse(code api.Reason, format string, args ...any) *api.Error {
	return &api.Error{Status: http.StatusBadRequest, Code: code, Message: fmt.Sprintf(format, args...)}
}
