package brokerclient

import (
	"net/http"
	"net/url"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/pipe"
)

// CheckName refuses a name as the broker would.
func CheckName(field, name string) error {
	if err := pipe.CheckName(name); err != nil {
		return &api.Error{Code: api.ErrInvalidRequest, Status: http.StatusBadRequest, Message: field + " " + err.Error()}
	}
	return nil
}

// Path adds a name to a path as one segment. One that is empty or ".." would lead to another route, and is refused.
func Path(prefix, field, name string) (string, error) {
	if err := CheckName(field, name); err != nil {
		return "", err
	}
	return prefix + url.PathEscape(name), nil
}

// PlayerPath is the path of a player under a match's or a room's, narrowed to a pipe unless that is empty.
func PlayerPath(prefix, player, pipe string) (string, error) {
	path, err := Path(prefix+"/players/", "player", player)
	if pipe != "" {
		path += "?pipe=" + url.QueryEscape(pipe)
	}
	return path, err
}
