using System;
using System.Threading.Tasks;
using Culvert.GameServer;

namespace Culvert.Tests.Live
{
    /// <summary>The real broker that a Go test has started, and named in the variables of the command line.</summary>
    internal static class Server
    {
        public static string Url => Environment.GetEnvironmentVariable("CULVERT_BROKER");

        public static string Pin => Environment.GetEnvironmentVariable("CULVERT_BROKER_PIN");

        public static string ApiKey => Environment.GetEnvironmentVariable("CULVERT_API_KEY");

        public static GameServerClient Client(string key = null) => new(new GameServerConfig { BrokerUrl = Url, BrokerPin = Pin, ApiKey = key ?? ApiKey });

        public static async Task<Ticket> TicketAsync(string match, string player, string pipe = "game")
        {
            using var game = Client();
            return await game.TicketAsync(match, new MemberRequest(player, pipe));
        }
    }
}
