package roomapi

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/culvert/culvert/internal/web/httpserve"
	"github.com/culvert/culvert/relay/internal/room"
)

const defaultMaximumClients = 4096

// readJSON reads a body that is labelled as JSON. The label's parameters do not matter: JSON is always UTF-8.
func readJSON(r *http.Request, atLeast int) ([]byte, error) {
	body, err := httpserve.ReadBody(r, atLeast)
	if err != nil {
		return nil, err
	}
	mediaType, _, _ := strings.Cut(strings.ToLower(r.Header.Get("Content-Type")), ";")
	kind, subtype, _ := strings.Cut(strings.TrimSpace(mediaType), "/")
	isJSON := kind == "application" && subtype == "json" || strings.HasSuffix(subtype, "+json")
	if len(body) > 0 && !isJSON {
		return nil, errNotJSON
	}
	return body, nil
}

// creation is the body of POST /rooms.
type creation struct {
	maximumClients uint16
	public         bool
	description    room.Patch
}

func parseCreation(body []byte) (creation, error) {
	var (
		capacity    = clientCount(defaultMaximumClients)
		public      strictBool
		displayName = new("")
		added       metadata
	)
	err := decodeFields(body, map[string]any{
		"maximumclients": &capacity, "ispublic": &public, "displayname": &displayName, "metadata": &added,
	})
	switch {
	case err != nil:
		return creation{}, err
	case displayName == nil:
		return creation{}, room.ValueError("displayName must not be null: leave it out, or send an empty string.")
	case added.hasNull:
		return creation{}, room.ValueError("metadata must have no null values.")
	}
	return creation{uint16(capacity), bool(public), room.Patch{DisplayName: displayName, Add: added.entries}}, nil
}

func parsePatch(body []byte) (room.Patch, error) {
	var (
		displayName *string
		listed      *bool
		removed     []*string
		added       metadata
	)
	err := decodeFields(body, map[string]any{
		"displayname": &displayName, "metadatatoremove": &removed, "metadatatoadd": &added, "listed": &listed,
	})
	switch {
	case err != nil:
		return room.Patch{}, err
	case slices.Contains(removed, nil):
		return room.Patch{}, room.ValueError("metadataToRemove must have no null items.")
	case added.hasNull:
		return room.Patch{}, room.ValueError("metadataToAdd must have no null values: use metadataToRemove.")
	}
	patch := room.Patch{DisplayName: displayName, Listed: listed, Add: added.entries}
	for _, key := range removed {
		patch.Remove = append(patch.Remove, *key)
	}
	return patch, nil
}

// decodeFields fills the fields, keyed by lower-case name, from one JSON object. It skips other properties.
func decodeFields(body []byte, fields map[string]any) error {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if !utf8.Valid(body) || !json.Valid(body) {
		return errMalformed
	}
	return eachProperty(body, func(name string, value json.RawMessage) error {
		if field, known := fields[strings.ToLower(name)]; known {
			return json.Unmarshal(value, field)
		}
		return nil
	})
}

// eachProperty visits a valid JSON object's properties in document order, repeats included.
func eachProperty(object []byte, visit func(name string, value json.RawMessage) error) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if opening, err := decoder.Token(); err != nil || opening != json.Delim('{') {
		return errMalformed
	}
	for decoder.More() {
		token, _ := decoder.Token() // a failure leaves no name
		name, isName := token.(string)
		var value json.RawMessage
		if !isName || decoder.Decode(&value) != nil || visit(name, value) != nil {
			return errMalformed
		}
	}
	return nil
}

// clientCount is plain digits, as a number or in a string.
type clientCount uint16

func (c *clientCount) UnmarshalJSON(value []byte) error {
	var digits string
	if json.Unmarshal(value, &digits) != nil {
		digits = string(value)
	}
	count, err := strconv.ParseUint(digits, 10, 16)
	*c = clientCount(count)
	return err
}

// strictBool refuses null, which encoding/json would skip.
type strictBool bool

func (b *strictBool) UnmarshalJSON(value []byte) error {
	*b = string(value) == "true"
	if !*b && string(value) != "false" {
		return errMalformed
	}
	return nil
}

// metadata is an object of strings, or null. It keeps their order, since keys that differ only in case collide.
type metadata struct {
	entries []room.Entry
	hasNull bool
}

func (m *metadata) UnmarshalJSON(object []byte) error {
	*m = metadata{}
	if string(object) == "null" {
		return nil
	}
	return eachProperty(object, func(key string, value json.RawMessage) error {
		entry := room.Entry{Key: key}
		err := json.Unmarshal(value, &entry.Value)
		m.entries, m.hasNull = append(m.entries, entry), m.hasNull || string(value) == "null"
		return err
	})
}
