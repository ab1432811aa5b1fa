using System;
using System.Collections.Generic;
using System.Linq;
using static System.FormattableString;

namespace Culvert.Regions
{
    /// <summary>Orders regions for one player, by the rules of docs/region-protocol.md. The broker does so for a party.</summary>
    internal static class Ranker
    {
        private const double LossCostMs = 500, CrowdedLoad = 0.8, FullCostMs = 50, UnreachedCostMs = 100_000;

        // A move interrupts players, so it must gain both this many milliseconds and this share of the score.
        private const double MoveGainMs = 10, MoveGainShare = 1.0 / 3;

        public static double Rounded(double number) => Math.Round(number * 100, MidpointRounding.AwayFromZero) / 100;

        public static RankedRegion[] Rank(IEnumerable<Region> regions, Measurements measured, string? current)
        {
            var standings = regions.Where(region => region.Id != "" && region.Load < 1).GroupBy(region => region.Id, StringComparer.OrdinalIgnoreCase)
                .Select(same => new Standing(same.First(), measured.Regions.FirstOrDefault(path => path.Usable && Same(path.Id, same.Key))))
                .OrderBy(standing => standing.Score).ThenBy(standing => standing.Region.Id, StringComparer.Ordinal).ToList();
            if (standings.Find(standing => standing.Path != null && Same(standing.Region.Id, current)) is { } used)
            {
                double gain = used.Score - standings[0].Score;
                if (gain >= MoveGainMs && gain >= used.Score * MoveGainShare)
                {
                    used.Note = $"; the current region, but {standings[0].Region.Id} is clearly better";
                }
                else
                {
                    used.Note = "; kept as the current region, since no other is better by both 10 ms and a third";
                    standings.Remove(used);
                    standings.Insert(0, used);
                }
            }
            return standings.Select(standing => new RankedRegion(standing.Region.Id, Rounded(standing.Score), standing.Path != null, standing.Reason)).ToArray();
        }

        private static bool Same(string id, string? other) => string.Equals(id, other, StringComparison.OrdinalIgnoreCase);

        private sealed class Standing
        {
            public Standing(Region region, Measurement? path) => (Region, Path) = (region, path);

            public Region Region { get; }

            public Measurement? Path { get; }

            public string Note { get; set; } = "";

            public double Score => Path == null ? UnreachedCostMs : Path.RttMs + (Path.Loss * LossCostMs) + LoadCost;

            public string Reason => Path == null
                ? "not reached: no answer, or no usable measurement"
                : Invariant($"{Rounded(Path.RttMs)} ms round trip")
                    + (Path.Loss > 0 ? Invariant($" + {Rounded(Path.Loss * LossCostMs)} ms for {Rounded(Path.Loss * 100)}% loss") : "")
                    + (LoadCost > 0 ? Invariant($" + {Rounded(LoadCost)} ms for being {Rounded(Region.Load * 100)}% full") : "")
                    + Note;

            private double LoadCost => Region.Load > CrowdedLoad ? FullCostMs * (Region.Load - CrowdedLoad) / (1 - CrowdedLoad) : 0;
        }
    }
}
