package processtest

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

func TestPlayersTalkThroughDev(t *testing.T) {
	t.Parallel()
	dev, shell := startDev(t)
	for _, delivery := range []string{"reliable", "unreliable", "sequenced"} {
		t.Run(delivery, func(t *testing.T) { converse(t, shell, "--delivery", delivery) })
	}
	dev.Signal(os.Interrupt)
	dev.ExpectSuccess()
}

func TestPlayersTalkThroughSeparateBrokerAndRelay(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	relay := startRelay(t, broker, "0")
	shell := bare.With("CULVERT_BROKER="+brokerURL(broker), "CULVERT_API_KEY_FILE="+save(t, apiKey+"\r\n"))
	converse(t, shell.With("CULVERT_REGION=EU"))
	runToken(t, shell, "carol", "--match=other", "--region=mars").ExpectFailure("unknown_region")
	relay.Stop()
	broker.Stop()
}

func TestAllInputIsSentBeforeExit(t *testing.T) {
	t.Parallel()
	_, shell := startDev(t)
	alice, bob := meet(t, shell)
	var typed, want strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&typed, "%d\n", i)
		fmt.Fprintf(&want, "alice\t%d\n", i)
	}
	alice.Type(typed.String() + "crlf\r\n\nunended")
	alice.EndInput()
	alice.ExpectSuccess()
	bob.Stderr.Await("alice left")
	bob.EndInput()
	expectText(t, bob.ExpectSuccess(), want.String()+"alice\tcrlf\nalice\t\nalice\tunended\n")
}

func TestLongestLinePassesAndLongerFails(t *testing.T) {
	t.Parallel()
	_, shell := startDev(t)
	for _, delivery := range []pipe.Delivery{pipe.Reliable, pipe.Unreliable} {
		for _, excess := range []string{"x", "xxxxxxxx"} { // within the reader's buffer, and beyond it
			t.Run(delivery.String()+excess, func(t *testing.T) {
				alice, bob := meet(t, shell, "--delivery", delivery.String())
				longest := strings.Repeat("x", delivery.MaxSize())
				alice.Type(longest + "\r\n")
				if delivery == pipe.Reliable { // a busy machine may miss the other's deadline
					bob.Stdout.Await("alice\t" + longest + "\n")
				}
				alice.Type(longest + excess + "\n")
				alice.ExpectFailure("too_large", "line 2", strconv.Itoa(delivery.MaxSize()))
			})
		}
	}
}

func TestListenerPrintsOneSafeLinePerMessage(t *testing.T) {
	t.Parallel()
	_, shell := startDev(t)
	listener := startPipe(t, shell, newTicket(t, shell, "listener", "--send=false"))
	listener.EndInput()
	listener.Stderr.Await("listening")

	client := sdk.NewClient(sdk.Config{})
	defer client.Close()
	sender, err := client.Join(t.Context(), newTicket(t, shell, "mallory"))
	if err != nil {
		t.Fatal(err)
	}
	if err := sender.Broadcast([]byte("hi\nalice\tforged\x1b[2J"), pipe.Reliable); err != nil {
		t.Fatal(err)
	}
	listener.Stdout.Await("\n")
	listener.Stop()
	expectText(t, listener.Stdout.String(), "mallory\thi\\nalice\tforged\\x1b[2J\n")
}

func TestRefusedOrClosedPipeGivesTheReason(t *testing.T) {
	t.Parallel()
	_, shell := startDev(t)
	for _, name := range transports {
		t.Run(name, func(t *testing.T) {
			shell := shell.With("CULVERT_TRANSPORT=" + name)
			ticket := newTicket(t, shell, "alice")
			altered := ticket
			altered.Token = strings.Replace(ticket.Token, ".eyJ", ".eyK", 1)
			startPipe(t, shell, altered).ExpectFailure("token_invalid")

			first := startPipe(t, shell, ticket)
			first.Stderr.Await("over " + name)
			startPipe(t, shell, ticket).ExpectFailure("token_spent")

			startPipe(t, shell, newTicket(t, shell, "alice"))
			first.ExpectFailure("replaced")
		})
	}
}

func TestUnreadOutputIsReported(t *testing.T) {
	t.Parallel()
	_, shell := startDev(t)
	unread, stdout, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer unread.Close()
	defer stdout.Close()
	stuck := shell
	stuck.Stdout = stdout
	bob := startPipe(t, stuck, newTicket(t, shell, "bob"))
	bob.Stderr.Await("joined")
	alice := startPipe(t, shell, newTicket(t, shell, "alice"))
	alice.Type(strings.Repeat(strings.Repeat("x", 64<<10)+"\n", 64))
	alice.EndInput()
	bob.ExpectFailure("slow_receiver", "standard output")
	alice.ExpectSuccess()
}
