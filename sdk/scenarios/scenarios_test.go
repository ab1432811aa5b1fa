// Package scenarios_test runs the scenarios on the Go SDK. README.md has their format.
package scenarios_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk"
)

const tick, patience = 10 * time.Millisecond, 2 * time.Second

func TestScenarios(t *testing.T) {
	scenarios := load(t)
	for name := range scenarios {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := &runner{T: t, scenarios: scenarios, results: make(chan string, 16), relay: &relay{dialled: make(chan *connection, 16)}}
				r.broker = startBroker(t)
				r.client = sdk.NewClient(sdk.Config{
					Network: r.broker.player, Transports: []transport.Transport{r.relay}, ReconnectTimeout: 10 * time.Second,
				})
				t.Cleanup(func() {
					_ = r.client.Close() // a scenario may end in the middle of anything
					r.calls.Wait()
					r.relay.readers.Wait()
				})
				r.run(name)
				r.step("quiet", []string{"20"})
			})
		})
	}
}

func load(t *testing.T) map[string][]string {
	scenarios := map[string][]string{}
	files, _ := filepath.Glob("*.txt")
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		var name string
		for line := range strings.Lines(string(text)) {
			line = strings.TrimSpace(line)
			if title, ok := strings.CutPrefix(line, "= "); ok {
				name = title
			} else if line != "" && line[0] != '#' {
				scenarios[name] = append(scenarios[name], line)
			}
		}
	}
	if len(scenarios) == 0 {
		t.Fatal("there are no scenarios")
	}
	return scenarios
}

type runner struct {
	*testing.T
	scenarios map[string][]string
	line      string
	level     int
	relay     *relay
	broker    *broker
	client    *sdk.Client

	calls   sync.WaitGroup
	results chan string
	// A call sets these before it gives its result.
	pipe   *sdk.Pipe
	stream *sdk.Stream
	opened []*sdk.Stream
}

var repeated = regexp.MustCompile(`^(\w)\*(\d+)$`)

func (r *runner) run(name string) {
	if r.scenarios[name] == nil {
		r.fail("no such scenario")
	}
	for _, r.line = range r.scenarios[name] {
		words := strings.Fields(r.line)
		for i, word := range words {
			if match := repeated.FindStringSubmatch(word); match != nil {
				words[i] = strings.Repeat(match[1], r.number(match[2]))
			}
		}
		r.step(words[0], words[1:])
	}
}

func (r *runner) step(verb string, args []string) {
	text := strings.Join(args, " ")
	switch verb {
	case "after":
		r.run(text)
	case "repeat":
		for range r.number(args[0]) {
			r.step(args[1], args[2:])
		}
	case "wait":
		for range time.Duration(r.number(text)) * time.Millisecond / tick {
			r.tick()
		}
	case "relay":
		r.relay.say(args)
	case "on":
		r.relay.connection = r.relay.connections[r.number(text)-1]
	case "cut":
		r.must(r.relay.Close())
	case "silence":
		r.relay.silent = true
	case "broker":
		r.broker.answer.Store(&args)
	case "client":
		r.await(func() bool { return r.relay.take(args) })
	case "event":
		r.expect(text, r.nextEvent)
	case "last":
		var last string
		for event := r.nextEvent(); event != ""; event = r.nextEvent() {
			last = event
		}
		r.expect(text, func() string { return last })
	case "result":
		r.expect(text, r.nextResult)
	case "renewed":
		r.expect("Bearer "+text, func() string { return fmt.Sprint(r.broker.authorization.Load()) })
	case "reported":
		r.expect(text, func() string { return fmt.Sprint(r.broker.lost.Load()) })
	case "total":
		if total := r.relay.totals[types[args[0]]]; total < r.number(args[1]) || total > r.number(args[2]) {
			r.fail("it is %d", total)
		}
	case "quiet":
		r.step("wait", args)
		if got := r.nextResult() + r.nextEvent(); got != "" || len(r.relay.frames) > 0 {
			r.fail("got %.80q", got)
		}
	default:
		r.call(verb, args)
	}
	synctest.Wait()
	r.must(r.relay.receive())
}

// call does what the game would.
func (r *runner) call(verb string, args []string) {
	deliveries := map[string]pipe.Delivery{"reliable": pipe.Reliable, "unreliable": pipe.Unreliable, "sequenced": pipe.Sequenced}
	switch verb {
	case "join":
		r.start(func(ctx context.Context) (err error) {
			r.pipe, err = r.client.Join(ctx, ticket("one", "first"))
			return err
		})
	case "leave":
		r.start(r.pipe.Leave)
	case "flush":
		r.start(r.pipe.Flush)
	case "open":
		r.start(func(ctx context.Context) (err error) {
			r.stream, err = r.pipe.OpenStream(ctx, args[0], args[1])
			r.opened = append(r.opened, r.stream)
			return err
		})
	case "send":
		message := sdk.Message{Delivery: deliveries[args[0]], Data: []byte(args[1]), Level: r.level, To: append([]string(nil), args[2:]...)}
		if err := r.pipe.SendMessage(r.Context(), message); err != nil {
			r.results <- reason(err)
		}
	case "level":
		r.level = r.number(args[0])
	case "hear":
		hears := map[string][]string{}
		for _, list := range args {
			listener, speakers, _ := strings.Cut(list, ":")
			hears[listener] = strings.Fields(strings.ReplaceAll(speakers, ",", " "))
		}
		if err := r.pipe.SetHearing(hears); err != nil {
			r.results <- reason(err)
		}
	case "metadata":
		members := append(r.pipe.Members(), r.pipe.Self())
		if !slices.ContainsFunc(members, func(m sdk.Member) bool { return m.Player == args[0] && m.Metadata == args[1] }) {
			r.fail("the members are %+v", members)
		}
	case "block":
		r.must(r.pipe.Block(args[0]))
	case "unblock":
		r.must(r.pipe.Unblock(args[0]))
	case "accept":
		r.must(r.stream.Accept())
	case "refuse":
		r.stream.Refuse("")
	case "stream":
		r.stream = r.opened[r.number(args[0])-1]
	case "share":
		if shared := r.stream.Share(args[0], int64(r.number(args[1]))); shared != (args[2] == "shared") {
			r.fail("Share reported the opposite")
		}
	case "write":
		_, err := io.WriteString(r.stream, args[0])
		r.must(err)
	case "end":
		r.must(r.stream.CloseWrite())
	case "close":
		r.must(r.stream.Close())
	case "read":
		r.calls.Go(func() {
			data, err := io.ReadAll(r.stream)
			r.results <- reason(err) + " " + string(data)
		})
	default:
		r.fail("no such step")
	}
}

func (r *runner) start(call func(context.Context) error) {
	r.calls.Go(func() { r.results <- reason(call(r.Context())) })
}

func reason(err error) string {
	if err == nil {
		return "ok"
	}
	if reason, ok := errors.AsType[pipe.Reason](err); ok {
		return string(reason)
	}
	return err.Error()
}

func (r *runner) nextResult() string {
	if len(r.results) == 0 {
		return ""
	}
	return <-r.results
}

func (r *runner) nextEvent() string {
	if r.pipe == nil {
		return ""
	}
	switch e, ok := r.pipe.Poll(); {
	case !ok:
		return ""
	case e.Kind == sdk.EventMessage:
		return fmt.Sprintf("message %s %s %s %d %d", e.From, e.Delivery, e.Data, e.Seq, e.Missed)
	case e.Kind == sdk.EventStream:
		r.stream = e.Stream
		return fmt.Sprintf("stream %s %s", e.From, e.Stream.Label())
	case e.From != "":
		return e.Kind.String() + " " + e.From
	case e.Err != nil:
		return e.Kind.String() + " " + reason(e.Err)
	default:
		return e.Kind.String()
	}
}

func (r *runner) tick() {
	r.relay.answerPings()
	time.Sleep(tick)
	synctest.Wait()
	r.must(r.relay.receive())
}

func (r *runner) await(done func() bool) {
	for began := time.Now(); !done(); r.tick() {
		if time.Since(began) >= patience {
			r.fail("it did not come")
		}
	}
}

func (r *runner) expect(want string, next func() string) {
	var got string
	r.await(func() bool {
		got = next()
		return got != ""
	})
	if got != want {
		r.fail("got %.80q", got)
	}
}

func (r *runner) number(word string) int {
	n, err := strconv.Atoi(word)
	r.must(err)
	return n
}

func (r *runner) must(err error) {
	if err != nil {
		r.fail("%v", err)
	}
}

func (r *runner) fail(format string, args ...any) {
	r.Fatalf("%s: %s; the frames waiting are %.40x", r.line, fmt.Sprintf(format, args...), r.relay.frames)
}
