package broker

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/grant"
	"github.com/culvert/culvert/pipe"
)

// tokenRequest is an [api.TokenRequest] that has been checked, with its defaults filled in.
type tokenRequest struct {
	match   string
	region  string
	ttl     time.Duration
	members []grant.Grant // lacking ID and Match
}

func parseTokenRequest(body []byte) (tokenRequest, error) {
	fields := readObject("", body, "match", "members", "region", "ttlSeconds")
	request := tokenRequest{
		match:  fields.name("match"),
		region: strings.ToLower(fields.optionalName("region")),
		ttl: time.Second * time.Duration(
			fields.integer("ttlSeconds", int(api.DefaultTTL.Seconds()), 1, int(api.MaxTTL.Seconds()))),
	}
	members := fields.list("members", api.MaxMembers)
	if fields.err != nil {
		return tokenRequest{}, fields.err
	}
	for i, text := range members {
		member := readObject(fmt.Sprintf("members[%d]", i), text,
			"player", "pipe", "send", "receive", "direct", "bytesPerSecond")
		request.members = append(request.members, grant.Grant{
			Player: member.name("player"),
			Pipe:   member.name("pipe"),
			Permissions: pipe.Permissions{
				Send:    member.boolean("send", true),
				Receive: member.boolean("receive", true),
				Direct:  member.boolean("direct", false),
			},
			BytesPerSecond: member.integer("bytesPerSecond", 0, 0, math.MaxInt32),
		})
		if member.err != nil {
			return tokenRequest{}, member.err
		}
	}
	return request, nil
}
