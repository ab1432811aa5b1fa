package voice

// What an Opus packet says of itself without being decoded, from sections 3 and 4.2.3 of RFC 6716.

const (
	millisecond = SampleRate / 1000
	// shortestFrame is what every duration in Opus is a multiple of.
	shortestFrame = 120
	longestPacket = 120 * millisecond

	firstHybrid, firstCELT = 12, 16 // configurations
)

func frameSamples(toc byte) int {
	switch config := toc >> 3; {
	case config < firstHybrid:
		return [...]int{10, 20, 40, 60}[config%4] * millisecond
	case config < firstCELT:
		return 10 * millisecond << (config % 2)
	default:
		return shortestFrame << (config % 4)
	}
}

// Samples is how long a packet lasts, or 0 if it is malformed.
func Samples(packet []byte) int {
	if len(packet) == 0 {
		return 0
	}
	frames := [...]int{1, 2, 2, 0}[packet[0]&3]
	if frames == 0 && len(packet) > 1 {
		frames = int(packet[1] & 0x3f)
	}
	if samples := frames * frameSamples(packet[0]); samples <= longestPacket {
		return samples
	}
	return 0
}

// hasRepair reports whether a packet of one frame also holds a rough copy of the frame before.
func hasRepair(packet []byte) bool {
	if len(packet) < 3 || packet[0]>>3 >= firstCELT || packet[0]&3 != 0 {
		return false
	}
	// The flag follows one bit of voice activity for each 20 ms.
	activityBits := max(frameSamples(packet[0])/(20*millisecond), 1)
	return packet[1]&(0x80>>activityBits) != 0
}
