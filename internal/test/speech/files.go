package speech

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pion/opus"
	"github.com/pion/opus/pkg/oggreader"
	"github.com/pion/rtp"
	"github.com/pion/webrtc/v4/pkg/media/oggwriter"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Packets encodes the samples as Opus, 20 ms to a packet.
func Packets(t testing.TB, pcm []float32) (packets [][]byte) {
	t.Helper()
	encoder, err := opus.NewEncoder(opus.WithSampleRate(rate), opus.WithChannels(1), opus.WithBitrate(48_000))
	must(t, err)
	for frame := range slices.Chunk(pcm[:len(pcm)/960*960], 960) {
		packet := make([]byte, 1275)
		size, err := encoder.EncodeFloat32(frame, packet)
		must(t, err)
		packets = append(packets, packet[:size])
	}
	return packets
}

// SaveOgg returns the path of a new Ogg Opus file.
func SaveOgg(t testing.TB, pcm []float32) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "speech.opus")
	writer, err := oggwriter.New(path, rate, 1)
	must(t, err)
	for _, packet := range Packets(t, pcm) {
		must(t, writer.WriteRTP(&rtp.Packet{Payload: packet}))
	}
	must(t, writer.Close())
	return path
}

// LoadOgg decodes an Ogg Opus file, as a player would.
func LoadOgg(t testing.TB, path string) (pcm []float32) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	ogg, header, err := oggreader.NewWith(bytes.NewReader(data))
	must(t, err)
	decoder, err := opus.NewDecoderWithOutput(rate, 1)
	must(t, err)
	for frame := make([]float32, 5760); ; {
		packet, _, err := ogg.ParseNextPacket()
		if errors.Is(err, io.EOF) {
			return pcm[min(int(header.PreSkip), len(pcm)):]
		}
		if must(t, err); !bytes.HasPrefix(packet, []byte("OpusTags")) {
			size, err := decoder.DecodeToFloat32(packet, frame)
			must(t, err)
			pcm = append(pcm, frame[:size]...)
		}
	}
}

// SaveWAV returns the path of a new WAV file of 16-bit samples.
func SaveWAV(t testing.TB, pcm []float32) string {
	t.Helper()
	size := uint32(2 * len(pcm))
	var file bytes.Buffer
	for _, field := range []any{[]byte("RIFF"), 36 + size, []byte("WAVEfmt "), uint32(16), []uint16{1, 1}, []uint32{rate, 2 * rate}, []uint16{2, 16}, []byte("data"), size} {
		must(t, binary.Write(&file, binary.LittleEndian, field))
	}
	for _, sample := range pcm {
		file.Write(binary.LittleEndian.AppendUint16(nil, uint16(int16(min(max(sample, -1), 1)*32767))))
	}
	path := filepath.Join(t.TempDir(), "speech.wav")
	must(t, os.WriteFile(path, file.Bytes(), 0o600))
	return path
}
