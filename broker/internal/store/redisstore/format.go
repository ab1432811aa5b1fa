package redisstore

import (
	"encoding/json"
	"errors"
	"fmt"
)

// formatVersion must rise when an older broker would do harm by rewriting a record, which drops the fields that
// it does not know.
const formatVersion = 1

type envelope[R any] struct {
	Version int `json:"version"`
	Record  R   `json:"record"`
}

func encode[R any](record R) ([]byte, error) { return json.Marshal(envelope[R]{formatVersion, record}) }

// decode returns the zero value for no data.
func decode[R any](data string) (R, error) {
	var stored envelope[R]
	var none R
	if data == "" {
		return none, nil
	}
	// The version is read even if a field has changed its type.
	switch err := json.Unmarshal([]byte(data), &stored); {
	case stored.Version > formatVersion:
		return none, fmt.Errorf("a record in redis has format %d, and this broker knows only %d: upgrade it",
			stored.Version, formatVersion)
	case err != nil || stored.Version < 1:
		return none, errForeignRecord
	}
	return stored.Record, nil
}

var errForeignRecord = errors.New("a record in redis is not a broker's: give brokers a key prefix of their own")
