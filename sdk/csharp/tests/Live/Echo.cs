using System;
using System.Collections.Generic;
using System.Linq;
using System.Net.Sockets;
using System.Threading.Tasks;
using Culvert.GameServer;

namespace Culvert.Tests.Live
{
    /// <summary>An owner or an observer that a Go test commands by lines. It prints its events, and sends messages and streams back.</summary>
    internal static class Echo
    {
        public static async Task Run()
        {
            var client = new CulvertClient();
            var echoes = new List<Task>();
            Owner owner = null;
            while (Console.ReadLine()?.Split(' ', 2) is { } words)
            {
                try
                {
                    switch (words[0])
                    {
                        case "host":
                            owner = await client.HostAsync(new HostConfig { Player = "alice", Pipe = "game", Address = words[1] });
                            Console.WriteLine($"Address: {owner.Address.ToJson()}");
                            echoes.Add(EchoAsync(owner.Pipe));
                            break;
                        case "expect":
                            owner.Expect(Admission.Parse(words[1]));
                            break;
                        case "kick":
                            owner.Kick(words[1]);
                            break;
                        case "invite":
                            var (ticket, admission) = OwnerTickets.Create(OwnerAddress.Parse(words[1]), "match", new MemberRequest("bob", "game"));
                            Console.WriteLine($"Ticket: {ticket.ToJson()}\nAdmission: {admission.ToJson()}");
                            break;
                        case "join":
                            echoes.Add(EchoAsync(await client.JoinAsync(Ticket.Parse(words[1]))));
                            break;
                    }
                }
                catch (CulvertException e)
                {
                    Console.WriteLine($"failed {e.Message}");
                }
            }
            client.Dispose();
            await Task.WhenAll(echoes);
            if (owner != null)
            {
                using var probe = new TcpClient();
                Check.Throws<SocketException>(() => probe.Connect("127.0.0.1", new Uri(owner.Address.Relay["endpoints"].Items[0]["url"].Text).Port));
            }
        }

        private static async Task EchoAsync(Pipe pipe)
        {
            var copies = new List<Task>();
            pipe.Received += e =>
            {
                if (e.Kind == EventKind.Message)
                {
                    pipe.Send(e.Data, e.Delivery, e.From);
                    return;
                }
                Console.WriteLine(string.Join(" ", new[] { e.Kind.ToString(), e.From, e.Error?.Reason }.Where(word => !string.IsNullOrEmpty(word))));
                if (e.Stream != null)
                {
                    copies.Add(EchoAsync(e.Stream));
                }
            };
            while (await pipe.WaitAsync())
            {
                pipe.Poll();
            }
            await Task.WhenAll(copies);
        }

        private static async Task EchoAsync(PipeStream stream)
        {
            using (stream)
            {
                stream.Accept();
                await stream.CopyToAsync(stream);
            }
        }
    }
}
