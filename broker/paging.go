package broker

import (
	"net/url"
	"strconv"

	"github.com/culvert/culvert/internal/web/reply"
)

const (
	// A page of rooms with their fill of metadata must fit a client's reply limit.
	defaultPage, maxPage = 50, 100
	// maxReads bounds the store's pages that one request goes through, when most records are a dead relay's.
	maxReads = 8
)

func pageLimit(query url.Values) (int, error) {
	if query.Get("limit") == "" {
		return defaultPage, nil
	}
	limit, err := strconv.Atoi(query.Get("limit"))
	if err != nil || limit < 1 || limit > maxPage {
		return 0, reply.Invalid("limit must be a whole number from 1 to %d", maxPage)
	}
	return limit, nil
}

// roomPage reads which page of a list of rooms is asked for.
func roomPage(query url.Values) (after string, limit int, err error) {
	limit, err = pageLimit(query)
	after, wellFormed := parseCode(query.Get("after"))
	if err == nil && after != "" && !wellFormed {
		err = reply.Invalid(`after must be the "next" of the page before: %s`, codeFormat)
	}
	return after, limit, err
}

// pager makes pages of the records that are still worth showing.
type pager[Record, Row any] struct {
	read func(after string, limit int) ([]Record, error)
	key  func(Record) string
	// show returns nil to leave a record out.
	show func(Record) (*Row, error)
}

// page returns no next at the end of the list.
func (p pager[Record, Row]) page(after string, limit int) (rows []Row, next string, _ error) {
	rows = []Row{}
	for range maxReads {
		records, err := p.read(after, limit+1) // the one past the page tells whether there is another
		if err != nil {
			return nil, "", err
		}
		for _, record := range records {
			switch row, err := p.show(record); {
			case err != nil:
				return nil, "", err
			case row != nil && len(rows) == limit:
				return rows, after, nil
			case row != nil:
				rows = append(rows, *row)
			}
			after = p.key(record)
		}
		if len(records) <= limit {
			return rows, "", nil
		}
	}
	return rows, after, nil
}
