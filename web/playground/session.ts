import { Client, type Pipe, type Ticket, type TransportName } from "culvert";
import { Problem, serverDown } from "./problem.js";

const maxNameSize = 128;
const ticketTimeout = 10_000;

/** One player's four pipes. */
export interface Session {
  client: Client;
  chat: Pipe;
  voice: Pipe;
  video: Pipe;
  files: Pipe;
}

/** Asks "culvert dev", which stands in for the game's server, for a ticket to each pipe. */
async function ticketsFor(player: string, signal: AbortSignal): Promise<(pipe: string) => Ticket> {
  const request = { method: "POST", body: JSON.stringify({ player }), signal, referrerPolicy: "origin" } as const;
  const { tickets, error } = await fetch("playground/tickets", request)
    .then((response) => response.json() as Promise<{ tickets?: Ticket[]; error?: { message: string } }>)
    .catch((cause: unknown) => {
      throw new Problem(serverDown, { cause });
    });
  if (error) throw new Problem(error.message.replace(/^members\[0\]\.player/, "Your name"));
  return (pipe) => {
    const ticket = tickets?.find((each) => each.pipe === pipe);
    if (!ticket) throw new Problem(`The server sent no ticket for ${pipe}.`);
    return ticket;
  };
}

export async function joinAs(player: string, transport?: TransportName): Promise<Session> {
  if (player === "") throw new Problem("Type a name first.");
  if (new Blob([player]).size > maxNameSize) throw new Problem(`That name is too long. The most is ${maxNameSize} bytes.`);
  const client = new Client({
    transports: transport && [transport],
    newTicket: async (old, { signal }) => (await ticketsFor(player, signal))(old.pipe),
  });
  const ticket = await ticketsFor(player, AbortSignal.timeout(ticketTimeout));
  const join = (pipe: string): Promise<Pipe> => client.join(ticket(pipe));
  try {
    const [chat, voice, video, files] = await Promise.all([join("chat"), join("voice"), join("video"), join("files")]);
    return { client, chat, voice, video, files };
  } catch (error) {
    await client.close();
    throw error;
  }
}
