package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/culvert/culvert/cmd/culvert/internal/oggopus"
	"github.com/culvert/culvert/cmd/culvert/internal/terminal"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/files"
	"github.com/culvert/culvert/sdk/voice"
)

const (
	// maxSpeakers is a full pipe. Each has an open file until the end, as it may be back.
	maxSpeakers   = 1024
	writeInterval = 250 * time.Millisecond
)

func recordCommand() *cobra.Command {
	var f playerFlags
	var dir string
	cmd := &cobra.Command{
		Use:   "record --ticket FILE --dir DIR",
		Short: "Record each speaker of a pipe to an Ogg Opus file",
		Long: `Spend a ticket, and record the pipe's voice until interrupted or the match ends.

Each speaker gets a file of its name. All start when the recording did, so they
line up in an editor. Nothing is overwritten, and the files play even if this
command is killed, less their last second. The path of each goes to standard
output when it is made. It takes up to 1,024 speakers.

To stay unseen and hear whispers too, give it a ticket with --hidden and
--hearing everything. Tell players that they are recorded.`,
		Example: "  culvert record --ticket recorder.json --dir match-42",
		Args:    flagsOnly,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := require(f.needTicket(), need{dir != "", "--dir DIR"}); err != nil {
				return err
			}
			return record(cmd.Context(), &f, dir)
		},
	}
	f.addTo(cmd)
	cmd.Flags().StringVar(&dir, "dir", "", "`DIR` to write the files in, which is made if need be (required)")
	return cmd
}

type recording struct {
	dir    string
	began  time.Time
	board  *terminal.Board
	tracks map[string]*oggopus.Track
	// Neither is worth a line for each message.
	notVoice, tooMany int
}

func record(ctx context.Context, f *playerFlags, dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	client, p, err := f.join(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	r := recording{dir: dir, began: time.Now(), board: terminal.NewBoard(os.Stderr), tracks: map[string]*oggopus.Track{}}
	reportJoin(p, r.board)
	for closed := false; err == nil && !closed && ctx.Err() == nil; {
		closed = p.Err() != nil
		err = r.listen(ctx, p)
	}
	if err == nil && !errors.Is(p.Err(), pipe.ErrMatchEnded) {
		err = p.Err()
	}
	return errors.Join(err, r.close())
}

func (r *recording) now() int64 { return voice.SamplesIn(time.Since(r.began)) }

// listen takes events for one interval, and then writes what has waited.
func (r *recording) listen(ctx context.Context, p *sdk.Pipe) error {
	interval, cancel := context.WithTimeout(ctx, writeInterval)
	defer cancel()
	for event := range p.Events(interval) {
		if event.Kind != sdk.EventMessage {
			reportEvent(p, r.board, event, refuseStream)
		} else if err := r.add(event.From, event.Data); err != nil {
			return fmt.Errorf("record %q: %w", event.From, err)
		}
	}
	for speaker, track := range r.tracks {
		if err := track.Advance(r.now()); err != nil {
			return fmt.Errorf("record %q: %w", speaker, err)
		}
	}
	return nil
}

func (r *recording) add(speaker string, payload []byte) error {
	frame, notVoice := voice.Parse(payload)
	switch {
	case notVoice != nil:
		r.notVoice++
	case r.tracks[speaker] != nil:
		return r.tracks[speaker].Add(r.now(), frame)
	case len(r.tracks) == maxSpeakers:
		r.tooMany++
	default:
		file, err := files.Create(r.dir, speaker+".opus")
		if err != nil {
			return err
		}
		track, err := oggopus.NewTrack(file, speaker)
		if err != nil {
			return err
		}
		r.tracks[speaker] = track
		r.board.Println(os.Stdout, file.Name())
		return track.Add(r.now(), frame)
	}
	return nil
}

func (r *recording) close() (err error) {
	end, dropped := r.now(), 0
	for _, track := range r.tracks {
		err, dropped = errors.Join(err, track.Close(end)), dropped+track.Dropped
	}
	r.board.Println(os.Stderr, fmt.Sprintf("recorded %d speakers for %v; left out %d messages that were not voice, and %d frames that were late or too many",
		len(r.tracks), voice.Duration(end).Round(time.Second), r.notVoice, dropped))
	if r.tooMany > 0 {
		err = errors.Join(err, fmt.Errorf("%d frames were lost, as one recording holds at most %d speakers", r.tooMany, maxSpeakers))
	}
	return err
}
