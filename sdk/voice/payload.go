// Package voice carries Opus speech in a pipe, as docs/voice-protocol.md describes. It handles packets and never PCM, so it
// needs no codec.
package voice

import (
	"encoding/binary"
	"errors"
)

// SampleRate is that of all timestamps and durations, whatever the codec runs at.
const SampleRate = 48000

const (
	headerSize = 5
	// MaxPacketSize holds 120 ms at the highest bitrate. Speech is far smaller, and fits a datagram.
	MaxPacketSize = 8000

	marker, markerBits = 0xa0, 0xf0
	flagStart, flagEnd = 1, 2
)

// ErrNotVoice is for a message that is not a voice payload.
var ErrNotVoice = errors.New("the message is not an Opus packet behind a voice header")

// Frame is one message of speech.
type Frame struct {
	// Timestamp is when its first sample was captured. It has any origin, runs on through silences, and wraps.
	Timestamp uint32
	// Start and End mark the first and the last frame of a stretch of speech.
	Start, End bool
	Packet     []byte
}

// Append adds the frame's payload to b.
func (f Frame) Append(b []byte) []byte {
	first := byte(marker)
	if f.Start {
		first |= flagStart
	}
	if f.End {
		first |= flagEnd
	}
	return append(binary.BigEndian.AppendUint32(append(b, first), f.Timestamp), f.Packet...)
}

// Parse reads a payload. The frame's packet is borrowed from it.
func Parse(payload []byte) (Frame, error) {
	if len(payload) <= headerSize || len(payload) > headerSize+MaxPacketSize || payload[0]&markerBits != marker || Samples(payload[headerSize:]) == 0 {
		return Frame{}, ErrNotVoice
	}
	return Frame{
		Timestamp: binary.BigEndian.Uint32(payload[1:]), Start: payload[0]&flagStart != 0, End: payload[0]&flagEnd != 0,
		Packet: payload[headerSize:],
	}, nil
}
