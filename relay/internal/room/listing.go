package room

import (
	"fmt"
	"maps"
	"strings"
	"unicode"

	"github.com/culvert/culvert/broker/api"
)

// maxDisplayName is in bytes.
const maxDisplayName = 255

// Entry is one item of a room's metadata.
type Entry struct{ Key, Value string }

// Patch changes how a room is described. Removals come before additions, and additions apply in order.
type Patch struct {
	DisplayName *string // nil leaves it
	Listed      *bool   // nil leaves it
	Remove      []string
	Add         []Entry
}

// ValueError says which rule a value broke, in words for the operator.
type ValueError string

func (e ValueError) Error() string { return string(e) }

// listing is what a room says of itself. The relay never acts on it.
type listing struct {
	displayName string
	public      bool
	metadata    map[string]Entry  // by folded key; never changed in place
	plain       map[string]string // the same by first spelling, kept so that a join copies nothing; never nil in a room
	listed      bool              // in the fleet's directory
}

// describe and publish need the registry's lock.

func (r *room) describe(l listing) {
	if directory := r.registry.directory; directory != nil && r.listing.listed && !l.listed {
		directory.List(r.code, nil)
	}
	r.listing = l
	r.publish()
}

// publish follows any change to what the directory shows.
func (r *room) publish() {
	if directory := r.registry.directory; directory != nil && r.listing.listed {
		directory.List(r.code, &api.RoomDetails{
			DisplayName: r.listing.displayName, MaximumClients: int(r.capacity), ConnectedClientCount: len(r.clients),
			Metadata: r.listing.plain,
		})
	}
}

// Check applies the rules that do not depend on the room.
func (p Patch) Check() error {
	if p.DisplayName != nil && len(*p.DisplayName) > maxDisplayName {
		return ValueError(fmt.Sprintf("displayName must be at most %d bytes of UTF-8.", maxDisplayName))
	}
	return nil
}

func (l listing) patched(p Patch, maxMetadataSize int) (listing, error) {
	if err := p.Check(); err != nil {
		return l, err
	}
	if p.DisplayName != nil {
		l.displayName = *p.DisplayName
	}
	if p.Listed != nil {
		l.listed = *p.Listed
	}
	metadata := map[string]Entry{}
	maps.Copy(metadata, l.metadata)
	for _, key := range p.Remove {
		delete(metadata, foldKey(key))
	}
	for _, entry := range p.Add {
		folded := foldKey(entry.Key)
		if first, known := metadata[folded]; known {
			entry.Key = first.Key
		}
		metadata[folded] = entry
	}
	size, plain := 0, make(map[string]string, len(metadata))
	for _, entry := range metadata {
		size += len(entry.Key) + len(entry.Value)
		plain[entry.Key] = entry.Value
	}
	if size > maxMetadataSize {
		return l, ValueError(fmt.Sprintf("metadata would be %d bytes of keys and values, and the limit is %d.",
			size, maxMetadataSize))
	}
	l.metadata, l.plain = metadata, plain
	return l, nil
}

// foldKey ignores case as .NET's ordinal comparison does, in which no other letter equals an ASCII one.
func foldKey(key string) string {
	return strings.Map(func(c rune) rune {
		if upper := unicode.ToUpper(c); c <= unicode.MaxASCII || upper > unicode.MaxASCII {
			return upper
		}
		return c
	}, key)
}
