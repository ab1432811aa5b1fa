package settings

import (
	"errors"
	"io"
	"log/slog"
	"math"
	"strings"
)

// levels has the names that .NET services use, Blitz Relay among them, and slog's.
var levels = map[string]slog.Level{
	"trace":       slog.LevelDebug - 4,
	"debug":       slog.LevelDebug,
	"information": slog.LevelInfo,
	"info":        slog.LevelInfo,
	"warning":     slog.LevelWarn,
	"warn":        slog.LevelWarn,
	"error":       slog.LevelError,
	"critical":    slog.LevelError + 4,
	"none":        math.MaxInt,
}

// LogLevel is the value of a --log-level flag. The zero value is Information.
type LogLevel struct{ level slog.Level }

// Logger returns a logger that writes what is at or above the level.
func (l *LogLevel) Logger(out io.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: l.level}))
}

// Set takes a level's name, in any case.
func (l *LogLevel) Set(name string) error {
	level, ok := levels[strings.ToLower(name)]
	if !ok {
		return errors.New("use Trace, Debug, Information, Warning, Error, Critical or None")
	}
	l.level = level
	return nil
}

func (l *LogLevel) String() string { return l.level.String() }

// Type names the value in help.
func (*LogLevel) Type() string { return "LEVEL" }
