package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/culvert/culvert/cmd/culvert/internal/terminal"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/files"
)

func sendCommand() *cobra.Command {
	var f sendFlags
	cmd := &cobra.Command{
		Use:   "send --ticket FILE --to PLAYER [--to PLAYER]... PATH",
		Short: "Send a file to members of a pipe",
		Long: `Spend a ticket, and send a file to players who run "culvert receive".

A transfer that breaks off resumes by itself. If this command is stopped, run it
again with a new ticket for the same player, and it goes on from where it was.
It fails unless every player has checked the file's SHA-256 and saved it.`,
		Example: `  culvert send --ticket alice.json --to bob --to carol replay.bin`,
		RunE:    func(cmd *cobra.Command, paths []string) error { return f.send(cmd.Context(), paths) },
	}
	f.addTo(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&f.to, "to", nil, "`PLAYER` who gets the file; repeat it for several (required)")
	flags.DurationVar(&f.wait, "wait", 10*time.Second, "how long to wait for a player who has not joined yet")
	flags.DurationVar(&f.resumeWait, "resume-wait", 2*time.Minute, "how long to keep trying after a transfer breaks off")
	return cmd
}

type sendFlags struct {
	playerFlags
	to               []string
	wait, resumeWait time.Duration
}

func (f *sendFlags) send(ctx context.Context, paths []string) error {
	err := require(f.needTicket(), need{len(f.to) > 0, "--to PLAYER"}, need{len(paths) == 1, "the PATH of one file"})
	if err != nil {
		return err
	}
	if err := checkSendable(paths[0]); err != nil { // before the ticket is spent
		return err
	}
	client, p, err := f.join(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	board := terminal.NewBoard(os.Stderr)
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	watching.Go(func() {
		watchPipe(ctx, p, board, func(s *sdk.Stream) { s.Refuse("that member is sending a file, and takes none") })
	})

	name := filepath.Base(paths[0])
	results, _ := files.Send(ctx, p, paths[0], f.to, files.SendOptions{ // each result has its own error
		JoinWait: f.wait, ResumeWait: max(f.resumeWait, 1), // zero would mean the default
		Progress: func(at files.Progress) { board.Update(at.Player, "to "+at.Player+": "+name, at.Done, at.Size) },
	})
	var failures []error
	for _, result := range results {
		board.Remove(result.Player)
		switch {
		case result.Err == nil:
			board.Println(os.Stdout, fmt.Sprintf("%s has %s (%d bytes sent)", result.Player, name, result.Sent))
		case errors.Is(result.Err, pipe.ErrNoSuchMember):
			failures = append(failures, fmt.Errorf("send to %s: %w: that player is not in the pipe: "+
				"start culvert receive there, or raise --wait or --resume-wait", result.Player, pipe.ErrNoSuchMember))
		default:
			failures = append(failures, fmt.Errorf("send to %s: %w", result.Player, result.Err))
		}
	}
	return errors.Join(failures...)
}

func checkSendable(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return fmt.Errorf("read the file to send: %w", err)
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file: pack a folder into an archive", path)
	}
	return nil
}
