package main

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	mathrand "math/rand/v2"
	"strings"
	"time"
)

const (
	sendInterval = 100 * time.Millisecond
	// burst puts several messages in flight together, where they could change places.
	burst = 3
	// One message in largeEvery may span many packets and parts.
	largeEvery           = 100
	smallSize, largeSize = 200, 64 << 10
)

// series numbers one sender's messages. Its name begins with the sender's.
type series struct {
	name string
	sent uint64
}

// sendBurst stops at the first refusal, which uses up no number.
func (s *series) sendBurst(send func([]byte) error) error {
	for range burst {
		if err := send(encodeMessage(s.name, s.sent+1)); err != nil {
			return err
		}
		s.sent++
	}
	return nil
}

func (s *series) reportFlushed() { report(record{Kind: recordFlushed, Series: s.name, Number: s.sent}) }

func encodeMessage(series string, number uint64) []byte {
	limit := smallSize
	if mathrand.IntN(largeEvery) == 0 {
		limit = largeSize
	}
	filler := make([]byte, mathrand.IntN(limit))
	_, _ = rand.Read(filler) // it never fails
	data := append(fmt.Appendln(nil, series, number), filler...)
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

func decodeMessage(data []byte) (series string, number uint64, err error) {
	end := len(data) - crc32.Size
	if end < 0 || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return "", 0, errors.New("its checksum is wrong")
	}
	_, err = fmt.Fscanln(bytes.NewReader(data), &series, &number)
	return series, number, err
}

func (p *player) reportMessage(traffic, session, from string, data []byte) {
	series, number, err := decodeMessage(data)
	if err != nil {
		reportText(recordFailure, session, "damaged: a message of %d bytes from %s: %v", len(data), from, err)
		return
	}
	sender, _, _ := strings.Cut(series, "/")
	report(record{
		Kind: recordMessage, Route: route{traffic, sender, p.name}, Session: session, From: from, Series: series, Number: number,
	})
}
