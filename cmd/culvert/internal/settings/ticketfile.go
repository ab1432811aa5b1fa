package settings

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/util/textfile"
)

// ReadTicket returns the one ticket in a file: bare, in a list, or in the broker's whole reply.
func ReadTicket(path string) (api.Ticket, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return api.Ticket{}, fmt.Errorf("read the ticket: %w", err)
	}
	ticket, err := parse(text)
	if err != nil {
		return api.Ticket{}, fmt.Errorf("the ticket file %s %w", path, err)
	}
	return ticket, nil
}

func parse(text []byte) (api.Ticket, error) {
	var saved struct {
		api.Ticket
		api.TokenReply
		api.ErrorReply
	}
	var err error
	switch {
	case len(text) == 0:
		return api.Ticket{}, errors.New("is empty: check that culvert token succeeded")
	case text[0] == '[':
		err = json.Unmarshal(text, &saved.Tickets)
	default:
		err = json.Unmarshal(text, &saved)
	}
	switch {
	case err != nil:
		return api.Ticket{}, fmt.Errorf("is not a ticket in JSON: save all that culvert token prints (%w)", err)
	case saved.Error != nil:
		return api.Ticket{}, fmt.Errorf("holds the broker's refusal: %w", saved.Error)
	case len(saved.Tickets) > 1:
		return api.Ticket{}, fmt.Errorf("holds %d tickets: give each player a file with its own", len(saved.Tickets))
	case len(saved.Tickets) == 1:
		saved.Ticket = saved.Tickets[0]
	}
	if saved.Token == "" {
		return api.Ticket{}, errors.New(`has no "token": save all that culvert token prints`)
	}
	return saved.Ticket, nil
}
