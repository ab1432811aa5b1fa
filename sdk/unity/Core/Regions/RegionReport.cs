using System.Collections.Generic;

namespace Culvert
{
    /// <summary>What <see cref="CulvertClient.FindRegionAsync"/> found.</summary>
    public sealed class RegionReport
    {
        internal RegionReport(IReadOnlyList<RankedRegion> ranking, IReadOnlyList<Region> regions, Measurements measurements) =>
            (Ranking, Regions, Measurements) = (ranking, regions, measurements);

        /// <summary>The best region's id. It is empty if no region has room, or none answered.</summary>
        public string Best => Ranking.Count > 0 && Ranking[0].Reached ? Ranking[0].Region : "";

        /// <summary>The regions that have room, best first.</summary>
        public IReadOnlyList<RankedRegion> Ranking { get; }

        /// <summary>The broker's list, with names and loads.</summary>
        public IReadOnlyList<Region> Regions { get; }

        /// <summary>For the game server, which puts each player's in its request for tickets.</summary>
        public Measurements Measurements { get; }
    }
}
