using System;
using System.Collections.Generic;
using System.Linq;
using Culvert.Net;

namespace Culvert
{
    /// <summary>A one-time token for one player to enter one pipe, and where to use it.</summary>
    public sealed class Ticket
    {
        // Several times the largest token, and well within a frame.
        private const int MaxTokenSize = 16 << 10;

        private readonly Json json;

        internal Ticket(Json json)
        {
            this.json = json;
            if (Token.Length is 0 or > MaxTokenSize)
            {
                throw Invalid("it has no usable \"token\"");
            }
        }

        /// <summary>The game that the ticket is for.</summary>
        public string App => json["app"].Text;

        /// <summary>The match's name.</summary>
        public string Match => json["match"].Text;

        /// <summary>The pipe's name.</summary>
        public string Pipe => json["pipe"].Text;

        /// <summary>The player's name.</summary>
        public string Player => json["player"].Text;

        /// <summary>The region of the match's relay.</summary>
        public string Region => json["relay"]["region"].Text;

        internal string Token => json["token"].Text;
        internal string Signature => json["signature"].Text;
        internal string Broker => json["broker"].Text;
        internal string BrokerPin => json["brokerPin"].Text;
        internal string Run => json["relay"]["run"].Text;
        internal string[] CertificateHashes => json["relay"]["certificateHashes"].Items.Select(hash => hash.Text).ToArray();

        // The endpoints are part of it, so that a forged ticket cannot draw an honest one's token onto a connection to somewhere else.
        internal string PoolKey => Json.Write(new[] { json["relay"]["run"], json["relay"]["endpoints"], json["app"], json["player"] });

        /// <summary>Reads one ticket, or a broker's whole reply if that holds one.</summary>
        /// <exception cref="CulvertException">The reason is <see cref="Reasons.TicketInvalid"/>.</exception>
        public static Ticket Parse(string text)
        {
            Json json;
            try
            {
                json = Json.Parse(text);
            }
            catch (FormatException e)
            {
                throw Invalid($"it is not JSON ({e.Message})");
            }
            var tickets = json["tickets"].Items;
            if (json["error"]["code"].Text.Length > 0)
            {
                throw Invalid($"it is the broker's refusal ({Names.Printable(json["error"]["message"].Text)})");
            }
            return tickets.Count > 1 ? throw Invalid($"it holds {tickets.Count} tickets") : new Ticket(tickets.Count == 1 ? tickets[0] : json);
        }

        /// <summary>The whole ticket, to hand to its player and nobody else.</summary>
        public string ToJson() => Json.Write(json);

        /// <summary>Describes the ticket without its token, so that it is safe to log.</summary>
        public override string ToString() => $"ticket for {Names.Printable(Player)} to {Names.Printable(Pipe)}";

        internal IEnumerable<(Uri Url, bool Proxied)> Endpoints(string transport)
        {
            foreach (var endpoint in json["relay"]["endpoints"].Items)
            {
                if (endpoint["transport"].Text == transport && Uri.TryCreate(endpoint["url"].Text, UriKind.Absolute, out var url))
                {
                    yield return (url, endpoint["proxied"].IsTrue);
                }
            }
        }

        internal Ticket WithToken(string token) => new(json.With("token", token));

        private static CulvertException Invalid(string problem) =>
            new(Reasons.TicketInvalid, $"the ticket cannot be used, as {problem}: pass one item of the broker's \"tickets\", unchanged");
    }
}
