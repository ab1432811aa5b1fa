using System;
using System.Linq;
using System.Net.WebSockets;
using System.Text;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Networking;

namespace Culvert.Tests.Live
{
    /// <summary>A real room, entered as the Blitz transports do, with no key announced. The arguments are its URL, key and API.</summary>
    internal static class PlayerObjectsInARoom
    {
        public static async Task TheHostHandsOutTicketsWithNoApiKey(string[] args)
        {
            using var host = await EnterAsync(args, new byte[] { 1, 8, 0 });
            byte[] created = await ReceiveAsync(host);
            var room = new Room();
            string code = Encoding.UTF8.GetString(created, 4, created[1]);
            byte[] join = new byte[] { 2, created[1], 0 }.Concat(Encoding.UTF8.GetBytes(code)).ToArray();

            // The first client has no player, so that the relay's ids differ from the game's.
            using var bystander = await EnterAsync(args, join);
            await ReceiveAsync(bystander);
            using var client = await EnterAsync(args, join);
            await ReceiveAsync(client);

            using var game = new FakeGame(2);
            game.Sessions[0].Issuer = new RoomIssuer(room, args[2]);
            FakeGame.Copy[] zero = game.Spawn(0, "voice"), one = game.Spawn(1, "voice");
            await game.UntilAsync(() => zero[0]["voice"].Error?.Message.Contains("no room yet", StringComparison.Ordinal) == true, "the missing room is named");
            (room.Code, room.HostToken) = (code, Encoding.UTF8.GetString(created, 4 + created[1], BitConverter.ToUInt16(created, 2)));
            await game.ConnectedAsync(zero[0]["voice"], 1);
            await game.ConnectedAsync(one[1]["voice"], 1);
            await game.SayAsync(one[1]["voice"], "client", 0);
            await game.SayAsync(zero[0]["voice"], "host", 1);

            await client.CloseOutputAsync(WebSocketCloseStatus.NormalClosure, "", default);
            await game.UntilAsync(() => one[1]["voice"].Error?.Reason == Reasons.Kicked, "leaving the room takes the pipe");
        }

        private static async Task<WebSocket> EnterAsync(string[] args, byte[] request)
        {
            var socket = new ClientWebSocket();
            await socket.ConnectAsync(new Uri(args[0]), default);
            foreach (byte[] message in new[] { Encoding.UTF8.GetBytes(args[1]), request })
            {
                await socket.SendAsync(new ArraySegment<byte>(message), WebSocketMessageType.Binary, true, default);
            }
            return socket;
        }

        private static async Task<byte[]> ReceiveAsync(WebSocket socket)
        {
            using var patience = new CancellationTokenSource(Player.Patience);
            byte[] buffer = new byte[1024];
            return buffer.Take((await socket.ReceiveAsync(new ArraySegment<byte>(buffer), patience.Token)).Count).ToArray();
        }

        private sealed class Room : IHostedRoom
        {
            public string RelayHost => "127.0.0.1";

            public string Code { get; set; } = "";

            public string HostToken { get; set; } = "";

            public long VirtualClientId(ulong player) => 2 * (long)player;
        }
    }
}
