package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"sync"

	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/files"
)

const (
	filePipe = "files"
	// At this rate a file takes seconds, so that kills land in the middle of one.
	fileRate    = 256 << 10
	maxFileSize = 3 << 19
)

func (p *player) inbox() string { return filepath.Join(p.Dir, "inbox") }

func (p *player) sendFiles(ctx context.Context) {
	joined := p.join(ctx, filePipe)
	if joined == nil {
		return
	}
	var listening sync.WaitGroup
	defer listening.Wait()
	listening.Go(func() { p.takeStreams(ctx, joined, func(s *sdk.Stream) { s.Refuse("this player only sends") }) })
	for wait.Sleep(ctx, retryPause) == nil {
		// A receiver that quits cancels its transfer.
		if err := p.sendFile(ctx, joined); err != nil && ctx.Err() == nil && !errors.Is(err, files.ErrCanceled) {
			reportText(recordFailure, p.name, "send a file: %v", err)
		}
	}
}

// sendFile keeps its source until the receiver's copy has been compared with it, so the next life resumes it.
func (p *player) sendFile(ctx context.Context, joined *sdk.Pipe) error {
	source, receiver := filepath.Join(p.Dir, "source"), playerName(p.Party, fileReceiver)
	content, err := os.ReadFile(source)
	if errors.Is(err, os.ErrNotExist) {
		content = make([]byte, 1+mathrand.IntN(maxFileSize))
		_, _ = rand.Read(content) // it never fails
		err = os.WriteFile(source, content, 0o600)
	}
	if err != nil {
		return err
	}
	name := hashOf(content)
	if _, err := files.Send(ctx, joined, source, []string{receiver}, files.SendOptions{Name: name, JoinWait: matchLength}); err != nil {
		return err
	}
	saved, err := os.ReadFile(filepath.Join(p.inbox(), name))
	if err != nil {
		return err
	}
	if hashOf(saved) != name {
		return fmt.Errorf("%s was saved with the hash %s", name, hashOf(saved))
	}
	report(record{Kind: recordFile, Route: route{fileTraffic, p.name, receiver}})
	return os.Remove(source)
}

func hashOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

func (p *player) receiveFiles(ctx context.Context) {
	folder, err := files.OpenFolder(p.inbox())
	if err != nil {
		reportText(recordFailure, p.name, "open the folder: %v", err)
		return
	}
	defer folder.Close()
	if joined := p.join(ctx, filePipe); joined != nil {
		var transfers sync.WaitGroup
		defer transfers.Wait()
		p.takeStreams(ctx, joined, func(s *sdk.Stream) { transfers.Go(func() { p.receiveFile(ctx, folder, s) }) })
	}
}

func (p *player) receiveFile(ctx context.Context, folder *files.Folder, stream *sdk.Stream) {
	var resumed bool
	got, err := folder.Receive(ctx, stream, files.ReceiveOptions{Progress: func(at files.Progress) { resumed = at.Resumed > 0 }})
	switch {
	case errors.Is(err, files.ErrWrongHash):
		reportText(recordFailure, p.name, "receive a file: %v", err)
	case err != nil:
		reportText(recordNote, p.name, "receive a file: %v", err)
	case filepath.Base(got.Path) != got.Name:
		reportText(recordFailure, p.name, "doubled: a file was saved again, as %s", got.Path)
	case resumed:
		report(record{Kind: recordResumed, Session: p.name})
	}
}

func (p *player) takeStreams(ctx context.Context, joined *sdk.Pipe, take func(*sdk.Stream)) {
	for event := range joined.Events(ctx) {
		if event.Kind == sdk.EventStream {
			take(event.Stream)
		} else if event.Kind == sdk.EventClosed && !errors.Is(event.Err, pipe.ErrLeft) {
			reportText(recordFailure, p.name, "the pipe for files closed: %v", event.Err)
		}
	}
}
