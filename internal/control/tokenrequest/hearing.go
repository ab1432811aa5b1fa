package tokenrequest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/pipe"
)

// ParseLists reads an [api.HearingChange] as lists that lack their At. Its error is an [*api.Error].
func ParseLists(body []byte, pipeName string) (lists grant.Lists, _ error) {
	fields := readObject("", body, "hears")
	if value := fields.value("hears"); value == nil || value[0] != '{' {
		fields.fail("hears", `must be an object that maps each listener to its speakers, such as {"alice": ["bob"]}`)
	}
	if fields.err != nil {
		return nil, fields.err
	}
	hears := readObject("hears", fields.value("hears"))
	size := 0
	for _, listener := range slices.Sorted(maps.Keys(hears.fields)) {
		list := grant.List{Pipe: pipeName, Listener: listener, Speakers: hears.speakers(listener)}
		if size += (grant.Lists{list}).Size(); size > pipe.MaxHearingSize {
			fields.fail("hears", "is over the limit of %d bytes for a match's lists: shorten them", pipe.MaxHearingSize)
			return nil, fields.err
		}
		lists = append(lists, list)
	}
	if hears.err != nil {
		return nil, hears.err
	} else if len(lists) == 0 {
		return nil, refuse(api.ErrInvalidRequest, "hears changes nothing: name a listener, with [] for one that is to hear nobody")
	}
	return lists, nil
}

// speakers are sorted, with each name once.
func (o *object) speakers(listener string) (speakers []string) {
	var items []json.RawMessage
	if value := o.value(listener); value == nil || json.Unmarshal(value, &items) != nil {
		o.fail(listener, "must be a list of names: write [] for nobody")
	} else if len(items) > pipe.MaxHeard {
		o.fail(listener, `has %d speakers, and the limit is %d: shorten it, or give that player "hearing": "all"`, len(items), pipe.MaxHeard)
	}
	for i := 0; i < len(items) && o.err == nil; i++ {
		speaker, err := readName(items[i])
		if speakers = append(speakers, speaker); err != nil {
			o.fail(fmt.Sprintf("%s[%d]", listener, i), "%v", err)
		}
	}
	slices.Sort(speakers)
	return slices.Compact(speakers)
}
