package tokenrequest

import (
	"encoding/json"

	"github.com/culvert/culvert/pipe"
)

var roleFields = []string{"hearing", "hidden", "metadata", "loudest", "director"}

// role is the zero value for an ordinary player, however that is spelt.
func (o *object) role() pipe.Role {
	role := pipe.Role{
		Hearing:  o.hearing("hearing"),
		Hidden:   o.boolean("hidden", false),
		Metadata: o.text("metadata", pipe.MaxMetadataSize),
		Loudest:  o.integer("loudest", 0, 0, pipe.MaxLoudest),
		Director: o.boolean("director", false),
	}
	if role.Hearing == pipe.HearAll {
		role.Hearing = ""
	}
	for _, permission := range []string{"send", "direct"} {
		if role.Hidden && o.boolean(permission, false) {
			o.fail(permission, "would give a hidden member away: leave out %s or hidden", permission)
		}
	}
	return role
}

// hearing is empty if the field is absent.
func (o *object) hearing(field string) (hearing pipe.Hearing) {
	value := o.value(field)
	if value == nil {
		return ""
	}
	err := json.Unmarshal(value, &hearing)
	if err != nil || hearing != pipe.HearAll && hearing != pipe.HearListed && hearing != pipe.HearEverything {
		o.fail(field, "must be %q, %q or %q, or be left out", pipe.HearAll, pipe.HearListed, pipe.HearEverything)
	}
	return hearing
}

func (o *object) text(field string, most int) (text string) {
	switch value := o.value(field); {
	case value == nil:
	case json.Unmarshal(value, &text) != nil:
		o.fail(field, "must be a string: to carry JSON, put its text in one")
	case wasRepaired(string(value), text):
		o.fail(field, "is not valid UTF-8: encode it as text, with no lone surrogate")
	case len(text) > most:
		o.fail(field, "has %d bytes, and the limit is %d: shorten it", len(text), most)
	}
	return text
}
