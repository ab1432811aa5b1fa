package webtest

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/testneed"
)

// bot is checked against the package's types, with none of Node's own installed.
const bot = `import { Client, CulvertError, findRegion, Proximity } from "culvert";
import { Broker } from "culvert/server";

export async function run(url: string, apiKey: string, pin: string): Promise<void> {
  const broker = new Broker({ url, apiKey, pin });
  const reasonOf = (call: Promise<unknown>) => call.then(() => "none", (error: CulvertError) => error.reason);
  const [match, wrong] = ["a/b ?", "0".repeat(64)];
  console.log("broker pins:", ...(await Promise.all([wrong, undefined].map((pin) => reasonOf(new Broker({ url, apiKey, pin }).describe(match))))));
  const { best, measurements } = await findRegion(url, { brokerPin: pin });
  console.log("regions:", best === (await broker.bestRegion([measurements])).best && best !== "");

  const tickets = await broker.tickets({ match, members: [
    { player: "server", pipe: "p", director: true, hidden: true },
    { player: "alice", pipe: "p", hearing: "listed" },
    { player: "bob", pipe: "p", metadata: "<b>" },
  ] });
  const client = new Client();
  console.log("relay pin:", await reasonOf(new Client().join({ ...tickets[0], relay: { ...tickets[0].relay, certificateHashes: [wrong] } })));
  const [director, alice, bob] = await Promise.all(tickets.map((ticket) => client.join(ticket)));
  const next = async (type: string) => { for await (const event of alice) if (event.type === type) return event; };
  director.setHearing(new Proximity(5).update(new Map([["alice", { x: 0, y: 0 }], ["bob", { x: 3, y: 0 }]])));
  await next("joined");
  await bob.send(new Uint8Array(1 << 20));
  const message = await next("message");
  console.log("heard:", alice.members[0].metadata, message?.type === "message" && message.data.length);
  await broker.setHearing(match, "p", { bob: [] });
  const mistakes = [undefined, null, {}, 2 ** 60, "a\ud800"].map((name) => broker.kick(match, name as string));
  mistakes.push(broker.kick(match, "bob", { pipe: "" }), broker.kick(match, "bob", { pipe: "a\ud800" }));
  mistakes.push(broker.kick(match, "bob", "p" as never), broker.mute(match, "bob", { pipes: "p" } as never), broker.end(match, "over" as never));
  console.log("refused:", (await Promise.allSettled(mistakes)).filter(({ status }) => status === "rejected").length);
  const other = await client.join(await broker.ticket("other", { player: "42", pipe: "p" }));
  await broker.kick("other", 42 as never, { pipe: null, reason: null } as never);
  console.log("nulls:", (await broker.describe("other")).members.length, (await other.closed).detail === "null");
  await broker.mute(match, "bob");
  console.log("muted:", (await broker.describe(match)).members.filter(({ send }) => !send).map(({ player }) => player).join());
  await next("rejoined");
  console.log("rejoined:", await reasonOf(client.close()));
}
`

func TestThePackedSDKRunsInNodeAgainstAPinnedServer(t *testing.T) {
	t.Parallel()
	server, backend := e2e.LinkedNamespaces(t)
	project := installPackage(t)
	must(t, os.WriteFile(filepath.Join(project, "bot.ts"), []byte(bot), 0o600))
	command(t, project, nodeTool(t, "tsc"), "--strict", "--module", "nodenext", "--target", "es2022", "bot.ts")
	must(t, os.WriteFile(filepath.Join(project, "main.js"), []byte(`import { run } from "./bot.js"; await run(...process.argv.slice(2));`), 0o600))

	server = server.With("CULVERT_API_KEYS=a-key-for-tests", "CULVERT_DATA_DIR="+t.TempDir())
	serve := server.Start(t, "serve")
	serve.Stdout.Await("Ready.\n")
	backend.Program = testneed.Program(t, "node")
	node := backend.Start(t, filepath.Join(project, "main.js"), serve.Stdout.Field("Broker URL"), "a-key-for-tests", serve.Stdout.Field("Broker pin"))
	node.Stdout.Await("muted:")
	serve.Kill()
	server.Start(t, "serve") // with another certificate on its relay, so the bots must renew by the broker's pin
	want := []string{
		"broker pins: pin_mismatch pin_mismatch", "regions: true", "relay pin: pin_mismatch", "heard: <b> 1048576",
		"refused: 10", "nulls: 0 false", "muted: bob,server", "rejoined: none",
	}
	if got := strings.TrimSpace(node.ExpectSuccess()); got != strings.Join(want, "\n") {
		t.Fatalf("got:\n%s", got)
	}
}

func TestThePackedSDKRunsTheBackendExample(t *testing.T) {
	t.Parallel()
	machine, _ := e2e.LinkedNamespaces(t)
	example := filepath.Join(installPackage(t), "backend.mjs")
	source, err := os.ReadFile(filepath.Join(repository, "examples/node/backend.mjs"))
	must(t, errors.Join(err, os.WriteFile(example, source, 0o600)))

	serve := machine.With("CULVERT_API_KEYS=game:a-key-for-tests", "CULVERT_WEBHOOKS=game:http://127.0.0.1:8080/", "CULVERT_DATA_DIR="+t.TempDir()).Start(t, "serve")
	serve.Stdout.Await("Ready.\n")
	machine.Program = testneed.Program(t, "node")
	printed := machine.With("PORT=8080", "CULVERT_API_KEY=a-key-for-tests",
		"CULVERT_BROKER="+serve.Stdout.Field("Broker URL"), "CULVERT_BROKER_PIN="+serve.Stdout.Field("Broker pin")).Run(t, example).ExpectSuccess()
	for _, want := range []string{
		`bob was told: idle for too long\n`,
		`usage \[{"player":"alice","seconds":[\d.]+,"bytesSent":5,"bytesReceived":0},{"player":"bob",.*"bytesReceived":5}]`,
		`(?s)match\.started.*member\.joined.*member\.joined.*member\.left.*"message":"idle for too long".*member\.left.*"bytesSent":5.*match\.ended`,
	} {
		if !regexp.MustCompile(want).MatchString(printed) {
			t.Errorf("nothing matches %s in:\n%s", want, printed)
		}
	}
}
