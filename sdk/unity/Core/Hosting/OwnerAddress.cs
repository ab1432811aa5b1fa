using System;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using Culvert.Net;

namespace Culvert
{
    /// <summary>How to reach and recognise the owner of a pipe. The owner sends it to the game server, which puts it in tickets.</summary>
    public sealed class OwnerAddress
    {
        internal OwnerAddress(string player, string run, string certificateHash, IEnumerable<string> urls)
            : this(Json.Parse(Json.Write(new Dictionary<string, object>
            {
                ["id"] = player,
                ["run"] = run,
                ["certificateHashes"] = new[] { certificateHash },
                ["endpoints"] = urls.Select(url => new Dictionary<string, string> { ["transport"] = WebSocketDialer.Transport, ["url"] = url }),
            })))
        {
        }

        private OwnerAddress(Json relay) => Relay = relay;

        /// <summary>What a ticket has as its "relay".</summary>
        internal Json Relay { get; }

        /// <summary>Reads the address of an owner that uses any of the SDKs.</summary>
        /// <exception cref="CulvertException">The reason is <see cref="Reasons.TicketInvalid"/>.</exception>
        public static OwnerAddress Parse(string text)
        {
            try
            {
                var relay = Json.Parse(text);
                return relay["run"].Text != "" && relay["endpoints"].Items.Count > 0 && relay["certificateHashes"].Items.Count > 0
                    ? new OwnerAddress(relay)
                    : throw new FormatException("it needs \"run\", \"endpoints\" and \"certificateHashes\"");
            }
            catch (FormatException e)
            {
                throw new CulvertException(Reasons.TicketInvalid, $"the owner's address cannot be used ({e.Message}): pass it on unchanged", e);
            }
        }

        /// <summary>The whole address. It holds no secret, but shows where the player is.</summary>
        public string ToJson() => Json.Write(Relay);

        /// <summary>The observer's half of an admission. It is here so that a player's build can make it with no game server's library.</summary>
        internal Ticket TicketFor(string match, Admission admission) => Ticket.Parse(Json.Write(new Dictionary<string, object?>
        {
            ["match"] = match,
            ["pipe"] = admission.Pipe,
            ["player"] = admission.Player,
            ["token"] = admission.Token,
            ["expiresAt"] = DateTime.UtcNow.AddSeconds(Admission.DefaultTtlSeconds).ToString("s", CultureInfo.InvariantCulture) + "Z",
            ["relay"] = Relay,
        }));
    }
}
