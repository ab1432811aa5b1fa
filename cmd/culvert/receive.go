package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/cmd/culvert/internal/terminal"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/files"
)

const maxIncomingFiles = 128

func receiveCommand() *cobra.Command {
	var f receiveFlags
	cmd := &cobra.Command{
		Use:   "receive --ticket FILE --dir DIR",
		Short: "Save the files that members of a pipe send",
		Long: `Spend a ticket, and save the files that the pipe's members send, until interrupted.

A file gets its name only once its SHA-256 is checked. Nothing is overwritten:
a different file of the same name is saved as "name (1).ext". A name that a shell
or desktop would act on, such as .profile, gets a "_". An offer that would leave
the disk too little room is refused. Unfinished files are kept for up to 7 days,
so a transfer resumes even after a restart, and the oldest go to make room.
Interrupting this command cancels a transfer, so its sender must be run again too.
The path of each saved file goes to standard output.`,
		Example: `  culvert receive --ticket bob.json --dir downloads
  culvert receive --ticket bob.json --dir downloads --once --max-size 2GiB`,
		Args: flagsOnly,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.receive(cmd.Context()) },
	}
	f.addTo(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.dir, "dir", "", "`DIR` to save files in, which is made if need be (required)")
	flags.BoolVar(&f.once, "once", false, "exit after one file, with a failure if it was not saved")
	flags.Var(&f.maxSize, "max-size", "largest file to take, as a `SIZE` such as 500MB or 2GiB; 0 is no limit")
	flags.Var(&f.keepFree, "keep-free", "`SIZE` of the disk to leave free; 0 is a tenth of the disk, up to 1GiB")
	return cmd
}

type receiveFlags struct {
	playerFlags
	dir      string
	once     bool
	maxSize  terminal.Size
	keepFree terminal.Size

	underWay atomic.Int64
}

// errGotOne ends the watch for --once.
var errGotOne = errors.New("a file was saved")

func (f *receiveFlags) receive(ctx context.Context) error {
	if err := require(f.needTicket(), need{f.dir != "", "--dir DIR"}); err != nil {
		return err
	}
	folder, err := files.OpenFolder(f.dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	client, p, err := f.join(ctx)
	if err != nil {
		return err
	}
	defer client.Close()

	board := terminal.NewBoard(os.Stderr)
	transfers, watch := errgroup.WithContext(ctx)
	transfers.SetLimit(maxIncomingFiles)
	watchPipe(watch, p, board, func(stream *sdk.Stream) {
		if stream.Label() != files.Label {
			stream.Refuse("that member takes only files")
		} else if !transfers.TryGo(func() error { return f.save(watch, folder, stream, board) }) {
			stream.Refuse("that member is receiving too many files")
		}
	})
	switch err := transfers.Wait(); {
	case errors.Is(err, errGotOne):
		return nil
	case err != nil:
		return err
	case ctx.Err() != nil && f.once:
		return errors.New("stopped before a file was saved")
	}
	return p.Err()
}

// save returns an error only to end the command.
func (f *receiveFlags) save(ctx context.Context, folder *files.Folder, stream *sdk.Stream, board *terminal.Board) error {
	f.underWay.Add(1)
	got, err := folder.Receive(ctx, stream, files.ReceiveOptions{
		MaxSize:  int64(f.maxSize),
		KeepFree: int64(f.keepFree),
		Progress: func(at files.Progress) { board.Update(stream, "from "+at.Player+": "+at.Name, at.Done, at.Size) },
	})
	board.Remove(stream)
	othersMaySucceed := f.underWay.Add(-1) > 0
	if errors.Is(err, pipe.ErrMoved) {
		return nil // the rest is coming by another path
	}
	if err != nil {
		err = fmt.Errorf("receive %q from %s: %w", got.Name, got.From, err)
		if f.once && !othersMaySucceed && ctx.Err() == nil && !errors.Is(err, files.ErrInterrupted) {
			return err
		}
		board.Println(os.Stderr, err.Error())
		return nil
	}
	outcome := "received"
	if got.Existed {
		outcome = "already had"
	}
	board.Println(os.Stderr, fmt.Sprintf("%s %s from %s (%v)", outcome, got.Name, got.From, terminal.Size(got.Size)))
	board.Println(os.Stdout, got.Path)
	if f.once {
		return errGotOne
	}
	return nil
}
