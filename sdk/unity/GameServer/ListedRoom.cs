using System.Collections.Generic;
using System.Linq;
using Culvert.Net;

namespace Culvert.GameServer
{
    /// <summary>Where a listed room is, and what it says of itself.</summary>
    public sealed class ListedRoom
    {
        private readonly Json json;

        internal ListedRoom(Json json) => this.json = json;

        /// <summary>The code to join with.</summary>
        public string Code => json["code"].Text;

        /// <summary>The id of its relay.</summary>
        public string Relay => json["relay"]["id"].Text;

        /// <summary>The region of its relay.</summary>
        public string Region => json["relay"]["region"].Text;

        /// <summary>The host and UDP port to join at.</summary>
        public string Address => json["relay"]["address"].Text;

        /// <summary>Its relay's room API, or empty if that is off.</summary>
        public string ApiUrl => json["relay"]["apiUrl"].Text;

        /// <summary>The WebSocket that browsers join at, or empty if that is off.</summary>
        public string WebUrl => json["relay"]["webUrl"].Text;

        /// <summary>The name that its host chose.</summary>
        public string DisplayName => json["displayName"].Text;

        /// <summary>How many clients it takes.</summary>
        public int MaximumClients => (int)json["maximumClients"].Number;

        /// <summary>How many clients it has.</summary>
        public int ConnectedClientCount => (int)json["connectedClientCount"].Number;

        /// <summary>What its host has stored.</summary>
        public IReadOnlyDictionary<string, string> Metadata => json["metadata"].Fields.ToDictionary(field => field.Key, field => field.Value.Text);
    }
}
