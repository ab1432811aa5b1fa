package udp

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// A run is datagrams of one size for one peer. The kernel takes it through its stack as one, and splits it last
// (UDP_SEGMENT), which is most of the cost of a bulk stream saved.
const (
	maxRunPackets = 64
	maxRunBytes   = 65000
)

// segmentation is the control message that gives the size of a run's datagrams.
type segmentation struct {
	header unix.Cmsghdr
	size   uint16
}

// canSegment must be asked, since a kernel that does not know the option would send a run as one datagram.
func canSegment(fd int) bool {
	_, err := unix.GetsockoptInt(fd, unix.IPPROTO_UDP, unix.UDP_SEGMENT)
	return err == nil
}

// runLength is how many of the first packets make a run, which is at least one.
func runLength(packets []Packet) int {
	first, n := &packets[0], 1
	size := len(first.Data)
	if size == 0 {
		return 1
	}
	most := min(len(packets), maxRunPackets, maxRunBytes/size)
	for n < most && len(packets[n].Data) == size && packets[n].Remote == first.Remote && packets[n].Local == first.Local {
		n++
	}
	return n
}

// extend makes message i, which is packed with the first of a run, carry all of it. It keeps vectors.
func (h *headers) extend(i int, run []Packet, vectors []unix.Iovec) {
	for j := range run {
		vectors[j].Base = unsafe.SliceData(run[j].Data)
		vectors[j].SetLen(len(run[j].Data))
	}
	header, segment := &h.messages[i].Header, &h.envelopes[i].segment
	header.Iov = &vectors[0]
	header.SetIovlen(len(run))
	segment.header.Level, segment.header.Type, segment.size = unix.IPPROTO_UDP, unix.UDP_SEGMENT, uint16(len(run[0].Data))
	segment.header.SetLen(unix.CmsgLen(int(unsafe.Sizeof(segment.size))))
	header.Control = (*byte)(unsafe.Pointer(segment))
	header.SetControllen(int(unsafe.Sizeof(*segment)) + int(header.Controllen))
}
