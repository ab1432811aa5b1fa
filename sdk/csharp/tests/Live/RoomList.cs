using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading.Tasks;
using Culvert.GameServer;

namespace Culvert.Tests.Live
{
    /// <summary>A real broker's listed rooms. The arguments are their number, and their relay's address, API and WebSocket.</summary>
    internal static class RoomList
    {
        public static async Task EveryPageIsRead(string[] args)
        {
            using var game = Server.Client();
            var rooms = await ListAsync(game, null);
            string codes = string.Join(",", rooms.Select(room => room.Code));
            Check.Equal(args[0], $"{rooms.Count}");
            Check.Equal(string.Join(",", rooms.Select(room => room.Code).Distinct().OrderBy(code => code, StringComparer.Ordinal)), codes);
            var last = rooms.Last();
            Check.Equal(("local", args[1], args[2], args[3]), (last.Region, last.Address, last.ApiUrl, last.WebUrl));
            Check.Equal(("<é>", 8, 0, "ctf"), (last.DisplayName, last.MaximumClients, last.ConnectedClientCount, last.Metadata["mode"]));
            Check.Equal(codes, string.Join(",", (await ListAsync(game, "local")).Select(room => room.Code)));
            Check.Equal(0, (await ListAsync(game, "mars")).Count);

            using var stranger = Server.Client("not-the-key");
            Check.Fails(Reasons.Unauthorized, "key", ListAsync(stranger, null));
        }

        private static async Task<List<ListedRoom>> ListAsync(GameServerClient game, string region)
        {
            var rooms = new List<ListedRoom>();
            await foreach (var room in game.RoomsAsync(region))
            {
                rooms.Add(room);
            }
            return rooms;
        }
    }
}
