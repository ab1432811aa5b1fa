package main

import (
	"encoding/json"
	"fmt"
	"os"
)

// record is one thing that a player saw. It is written at once, so that a kill takes no evidence with it.
type record struct {
	Kind  recordKind
	Route route `json:",omitzero"`
	// Session names one session of the reporting player in a pipe or room.
	Session string `json:",omitempty"`
	// From is the sender, as the SDK names it.
	From string `json:",omitempty"`
	// Series names the messages that one sender numbers from 1.
	Series string `json:",omitempty"`
	Number uint64 `json:",omitempty"`
	Text   string `json:",omitempty"`
}

type recordKind string

const (
	recordMessage  recordKind = "message"
	recordGap      recordKind = "gap"      // the SDK has said that From's messages may be lost
	recordTurnover recordKind = "turnover" // From has joined or left
	recordFarewell recordKind = "farewell" // From has left, perhaps in good order
	recordFlushed  recordKind = "flushed"  // the sender left in good order, and Number was the last of its Series
	recordFile     recordKind = "file"     // a saved file matches its source
	recordResumed  recordKind = "resumed"  // a transfer began past the start of its file
	recordFailure  recordKind = "failure"
	recordNote     recordKind = "note"
)

// route is one kind of traffic from one player to another, across their restarts and matches.
type route struct{ Traffic, Sender, Receiver string }

func (r route) String() string {
	return fmt.Sprintf("%s from %s to %s", r.Traffic, r.Sender, r.Receiver)
}

const (
	roomTraffic = "room messages"
	fileTraffic = "files"
)

func pipeTraffic(name string) string { return fmt.Sprintf("messages on pipe %q", name) }

// report makes one short write, which the pipe that all players share keeps whole.
func report(r record) { _ = json.NewEncoder(os.Stdout).Encode(r) }

func reportText(kind recordKind, session, format string, args ...any) {
	report(record{Kind: kind, Session: session, Text: fmt.Sprintf("%.300s", fmt.Sprintf(format, args...))})
}
