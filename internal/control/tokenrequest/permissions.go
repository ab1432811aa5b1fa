package tokenrequest

import (
	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
)

// ParseChange reads an [api.PermissionChange] as rules that lack their At. Its error is an [*api.Error].
func ParseChange(body []byte, player, pipe string) (rules []grant.Rule, _ error) {
	fields := readObject("", body, string(grant.Send), string(grant.Receive))
	for _, effect := range []grant.Effect{grant.Receive, grant.Send} {
		if fields.value(string(effect)) != nil {
			allow := fields.boolean(string(effect), false)
			rules = append(rules, grant.Rule{Player: player, Pipe: pipe, Effect: effect, Allow: allow})
		}
	}
	switch {
	case fields.err != nil:
		return nil, fields.err
	case len(rules) == 0:
		return nil, refuse(api.ErrInvalidRequest, "the body changes nothing: give send, receive or both")
	}
	return rules, nil
}
