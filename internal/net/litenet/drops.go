package litenet

type dropReason uint8

const (
	dropMalformed      dropReason = iota
	dropOversized                 // longer than any LiteNetLib datagram
	dropUnexpected                // well formed, but of a kind that has no use here
	dropUnknownPeer               // from an address with no connection
	dropOldConnection             // it names another connection at the same address
	dropUnknownChannel            // a mode or wire channel that Blitz does not use
	dropOutOfWindow
	dropSuperseded // a later sequenced message has been delivered
	dropBadFragment
	dropWrongKey
	dropWrongProtocol
	dropVersion1
	dropServerFull
	dropQueueFull // outgoing and unreliable
	dropSendFailed
)

var dropNames = [...]string{
	dropMalformed:      "malformed",
	dropOversized:      "oversized",
	dropUnexpected:     "unexpected",
	dropUnknownPeer:    "unknown_peer",
	dropOldConnection:  "old_connection",
	dropUnknownChannel: "unknown_channel",
	dropOutOfWindow:    "out_of_window",
	dropSuperseded:     "superseded",
	dropBadFragment:    "bad_fragment",
	dropWrongKey:       "wrong_key",
	dropWrongProtocol:  "wrong_protocol",
	dropVersion1:       "version_1",
	dropServerFull:     "server_full",
	dropQueueFull:      "queue_full",
	dropSendFailed:     "send_failed",
}

func (dropReason) Names() []string { return dropNames[:] }
