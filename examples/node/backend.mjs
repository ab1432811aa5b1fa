// A game's backend: it places a party, issues its tickets and logs the match's events. Two bots stand in for the players.
// docs/backend.md says how to run it.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Client, findRegion } from "culvert";
import { Broker, verifyWebhook } from "culvert/server";

const { CULVERT_BROKER: url = "http://127.0.0.1:7700", CULVERT_BROKER_PIN: pin, CULVERT_API_KEY: apiKey, PORT = "8080" } = process.env;
const broker = new Broker({ url, pin, apiKey });
const match = `example-${Date.now()}`;

const webhooks = createServer(async (request, response) => {
  try {
    const { type, data } = verifyWebhook({ body: await text(request), headers: request.headers, apiKey });
    console.log(type, JSON.stringify(data));
    if (type === "match.ended" && data.match === match) response.on("finish", stopListening);
    response.writeHead(204).end();
  } catch {
    response.writeHead(401).end();
  }
}).listen(PORT, "127.0.0.1");

function stopListening() {
  webhooks.close();
  webhooks.closeAllConnections();
}

// Each player measures the regions on its own machine, and sends the result to the backend.
const party = ["alice", "bob"];
const players = await Promise.all(party.map(async () => (await findRegion(url, { brokerPin: pin })).measurements));
const tickets = await broker.tickets({ match, players, members: party.map((player) => ({ player, pipe: "chat" })) });
console.log(`placed in ${tickets[0].relay.region}`);

const client = new Client();
const [alice, bob] = await Promise.all(tickets.map((ticket) => client.join(ticket)));
await alice.send("hello");
await alice.flush();
await broker.kick(match, "bob", { reason: "idle for too long" });
console.log(`bob was told: ${(await bob.closed).detail}`);

await broker.end(match);
console.log("usage", JSON.stringify((await broker.usage(match)).players));
await client.close();
