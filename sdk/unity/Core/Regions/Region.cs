using Culvert.Net;

namespace Culvert
{
    /// <summary>A place that has relays.</summary>
    public sealed class Region
    {
        private readonly Json json;

        internal Region(Json json) => this.json = json;

        /// <summary>What a request for tickets calls it.</summary>
        public string Id => json["id"].Text;

        /// <summary>What to show to players.</summary>
        public string Name => json["name"].Text;

        /// <summary>The share of its capacity that is in use, from 0 to 1.</summary>
        public double Load => json["load"].Number;

        internal Json Probe => json["probe"];
    }
}
