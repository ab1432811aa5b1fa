package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/culvert/culvert/cmd/culvert/internal/oggopus"
	"github.com/culvert/culvert/cmd/culvert/internal/terminal"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/voice"
)

func playCommand() *cobra.Command {
	var f playerFlags
	cmd := &cobra.Command{
		Use:   "play --ticket FILE PATH",
		Short: "Speak an Ogg Opus file into a pipe",
		Long: `Spend a ticket, and speak an Ogg Opus file into its pipe in real time.

It takes what opusenc and ffmpeg write, in mono or stereo. Silence is not sent.`,
		Example: "  culvert play --ticket announcer.json welcome.opus",
		Args:    cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if err := require(f.needTicket(), need{len(paths) == 1, "the PATH of one Ogg Opus file"}); err != nil {
				return err
			}
			return play(cmd.Context(), &f, paths[0])
		},
	}
	f.addTo(cmd)
	return cmd
}

func play(ctx context.Context, f *playerFlags, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	packets, err := oggopus.NewReader(file) // before the ticket is spent
	if err != nil {
		return fmt.Errorf("play %q: %w", path, err)
	}
	client, p, err := f.join(ctx)
	if err != nil {
		return err
	}
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		watchPipe(ctx, p, terminal.NewBoard(os.Stderr), refuseStream)
	}()
	if err = speak(ctx, voice.NewSender(p), packets); err != nil {
		err = fmt.Errorf("play %q: %w", path, err)
	}
	err = errors.Join(err, client.Close())
	<-watched
	return err
}

func refuseStream(stream *sdk.Stream) { stream.Refuse("that member takes no streams") }

func speak(ctx context.Context, sender *voice.Sender, packets *oggopus.Reader) error {
	packet, level, err := packets.Next()
	for err == nil {
		next, nextLevel, nextErr := packets.Next()
		if wait.Sleep(ctx, time.Until(sender.Due())) != nil {
			return errors.New("stopped before the end")
		}
		if err := sender.Send(packet, level, nextErr != nil); err != nil {
			return err
		}
		packet, level, err = next, nextLevel, nextErr
	}
	if errors.Is(err, io.EOF) {
		// Listeners play a little behind, and stop a speaker who has left.
		_ = wait.Sleep(ctx, time.Until(sender.Due())+200*time.Millisecond)
		return nil
	}
	return err
}
