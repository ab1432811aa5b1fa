// Package oggopus reads the files that "culvert play" speaks, and writes those that "culvert record" makes.
package oggopus

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/pion/opus"
	"github.com/pion/opus/pkg/oggreader"

	"github.com/culvert/culvert/sdk/voice"
)

const cure = "convert it with: ffmpeg -i FILE -vn -ac 1 -c:a libopus speech.opus"

// Reader gives the packets of an Ogg Opus file.
type Reader struct {
	ogg     *oggreader.OggReader
	decoder opus.Decoder
	pcm     []float32
	read    int64 // samples
}

// NewReader names the format of any other file.
func NewReader(file io.Reader) (*Reader, error) {
	in := bufio.NewReader(file)
	start, err := in.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if format := formatOf(start); format != oggOpus {
		return nil, fmt.Errorf("it is %s, and not Ogg Opus: %s", format, cure)
	}
	ogg, header, err := oggreader.NewWith(in)
	switch {
	case err != nil:
		return nil, fmt.Errorf("its Ogg Opus header is damaged: %w", err)
	case header.Channels > 2 || header.ChannelMap != 0 && ogg.ChannelMapping().StreamCount > 1:
		return nil, fmt.Errorf("it is multichannel Ogg Opus with %d channels, and not plain mono or stereo: %s", header.Channels, cure)
	}
	decoder, err := opus.NewDecoderWithOutput(voice.SampleRate, 1)
	return &Reader{ogg: ogg, decoder: decoder, pcm: make([]float32, voice.SampleRate*120/1000)}, err
}

const oggOpus = "Ogg Opus"

// formats adds what browsers do not sniff, or do not tell apart. Each mark is at its offset.
var formats = []struct {
	offset     int
	mark, name string
}{
	{28, "OpusHead", oggOpus}, {28, "\x01vorbis", "Ogg Vorbis"}, {28, "\x7fFLAC", "Ogg FLAC"}, {28, "Speex", "Ogg Speex"},
	{28, "\x80theora", "Ogg Theora video"}, {0, "fLaC", "FLAC"}, {4, "ftyp", "MP4 or M4A"}, {8, "WAVE", "WAV"},
	{0, "\x1a\x45\xdf\xa3", "WebM or Matroska"}, {0, "ID3", "MP3, or another format behind an ID3 tag"},
	{0, "\xff\xfb", "MP3"}, {0, "\xff\xf3", "MP3"}, {0, "\xff\xf1", "AAC"}, {0, "caff", "CAF"},
}

func formatOf(start []byte) string {
	for _, format := range formats {
		if len(start) > format.offset && bytes.HasPrefix(start[format.offset:], []byte(format.mark)) {
			return format.name
		}
	}
	if len(start) == 0 {
		return "empty"
	}
	kind, _, _ := strings.Cut(http.DetectContentType(start), ";")
	return "of type " + kind
}

// Next returns a packet and its level, and then [io.EOF]. It skips the headers of files that have been joined end to end.
func (r *Reader) Next() (packet []byte, level int, _ error) {
	for {
		packet, _, err := r.ogg.ParseNextPacket()
		if errors.Is(err, io.EOF) {
			return nil, 0, io.EOF
		} else if err == nil && (len(packet) == 0 || bytes.HasPrefix(packet, []byte("OpusHead")) || bytes.HasPrefix(packet, []byte("OpusTags"))) {
			continue
		}
		samples := 0
		if err == nil {
			samples, err = r.decoder.DecodeToFloat32(packet, r.pcm)
		}
		if err != nil {
			return nil, 0, fmt.Errorf("it is damaged or cut short after %v: %w", voice.Duration(r.read), err)
		}
		r.read += int64(samples)
		return packet, voice.Level(r.pcm[:samples]), nil
	}
}
