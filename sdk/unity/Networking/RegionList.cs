using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;

namespace Culvert.Networking
{
    /// <summary>The choices of a region menu. The first is "Any", and the current one is there even if the broker does not list it.</summary>
    public sealed class RegionList
    {
        private readonly List<(string Id, string Label)> choices = new() { ("", "Any") };

        /// <summary>Lists a report's regions, best first. With no report, only the current one is known.</summary>
        public RegionList(string current, RegionReport? report)
        {
            choices.AddRange((report?.Ranking ?? Array.Empty<RankedRegion>()).Select(ranked => (ranked.Region, ranked.Region + (ranked.Reached ? "" : " (no answer)"))));
            if (!choices.Exists(choice => choice.Id == current))
            {
                choices.Add((current, current + (report == null ? "" : " (not listed)")));
            }
            Selected = choices.FindIndex(choice => choice.Id == current);
        }

        /// <summary>The place of the current region.</summary>
        public int Selected { get; }

        /// <summary>Measures the regions of a pipe's broker from this machine, with a client that it disposes of.</summary>
        public static async Task<RegionReport> FindAsync(RelaySettings settings, CancellationToken cancel = default)
        {
            var query = new RegionQuery { BrokerUrl = settings.BrokerUrl, BrokerPin = settings.BrokerPin, AllowPlaintext = settings.AllowPlaintext };
            using var client = new CulvertClient();
            var report = await client.FindRegionAsync(query, cancel).ConfigureAwait(false);
            return report.Best != "" ? report : throw new CulvertException(Reasons.Unreachable, "no region answered: check that a relay runs, and that its pipe port is open");
        }

        /// <summary>What to show for each choice.</summary>
        public string[] Labels() => choices.Select(choice => choice.Label).ToArray();

        /// <summary>The region of a choice.</summary>
        public string IdAt(int index) => choices[index].Id;
    }
}
