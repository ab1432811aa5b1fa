package wire

const seqSpace = 1 << 15

// Seq is a sequence number, which wraps at 32768.
type Seq uint16

// Valid says whether s, as read from a packet, is within the sequence space.
func (s Seq) Valid() bool { return s < seqSpace }

// Add is the sequence n after s.
func (s Seq) Add(n int) Seq { return Seq((int(s) + n) & (seqSpace - 1)) }

// Since is how far s is ahead of other, and negative if it is behind.
func (s Seq) Since(other Seq) int { return (int(s)-int(other)+seqSpace/2)&(seqSpace-1) - seqSpace/2 }

// Bit is the place of s in an Ack's bitmap, which does not depend on the Ack's base.
func (s Seq) Bit() uint64 { return 1 << (s % Window) }
