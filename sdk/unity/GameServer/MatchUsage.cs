using System.Collections.Generic;
using System.Linq;
using Culvert.Net;

namespace Culvert.GameServer
{
    /// <summary>What each player has used of a match so far.</summary>
    public sealed class MatchUsage
    {
        private readonly Json json;

        internal MatchUsage(Json json) =>
            (this.json, Players) = (json, json["players"].Items.ToDictionary(player => player["player"].Text, player => new Totals(player)));

        /// <summary>The match's name.</summary>
        public string Match => json["match"].Text;

        /// <summary>New each time that the name is reused.</summary>
        public string Instance => json["instance"].Text;

        /// <summary>Whether the match is over.</summary>
        public bool Ended => json["ended"].IsTrue;

        /// <summary>The totals over all pipes, by player.</summary>
        public IReadOnlyDictionary<string, Totals> Players { get; }
    }

    /// <summary>Time, and the payload bytes of messages and streams that passed through relays.</summary>
    public sealed class Totals
    {
        private readonly Json json;

        internal Totals(Json json) => this.json = json;

        /// <summary>The time spent connected.</summary>
        public double Seconds => json["seconds"].Number;

        /// <summary>What the player sent.</summary>
        public long BytesSent => (long)json["bytesSent"].Number;

        /// <summary>What was queued for the player.</summary>
        public long BytesReceived => (long)json["bytesReceived"].Number;
    }
}
