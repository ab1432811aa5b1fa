import { Client, type Pipe, type Ticket, type TransportName } from "culvert";

/** One player's four pipes. */
export interface Session {
  client: Client;
  chat: Pipe;
  voice: Pipe;
  video: Pipe;
  files: Pipe;
}

/** Asks "culvert dev", which stands in for the game's server, for a ticket to each pipe. */
async function ticketsFor(player: string, signal?: AbortSignal): Promise<(pipe: string) => Ticket> {
  const response = await fetch("playground/tickets", { method: "POST", body: JSON.stringify({ player }), signal, referrerPolicy: "origin" });
  const { tickets, error } = (await response.json()) as { tickets?: Ticket[]; error?: { message: string } };
  if (error) throw new Error(error.message.replace(/^members\[0\]\.player/, "Your name"));
  return (pipe) => {
    const ticket = tickets?.find((each) => each.pipe === pipe);
    if (!ticket) throw new Error(`The server sent no ticket for ${pipe}.`);
    return ticket;
  };
}

export async function joinAs(player: string, transport?: TransportName): Promise<Session> {
  const client = new Client({
    transports: transport && [transport],
    newTicket: async (old, { signal }) => (await ticketsFor(player, signal))(old.pipe),
  });
  const ticket = await ticketsFor(player);
  const join = (pipe: string): Promise<Pipe> => client.join(ticket(pipe));
  try {
    const [chat, voice, video, files] = await Promise.all([join("chat"), join("voice"), join("video"), join("files")]);
    return { client, chat, voice, video, files };
  } catch (error) {
    await client.close();
    throw error;
  }
}
