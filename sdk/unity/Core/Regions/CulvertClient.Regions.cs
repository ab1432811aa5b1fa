using System;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Net;
using Culvert.Regions;

namespace Culvert
{
    public sealed partial class CulvertClient
    {
        /// <summary>
        /// Fetches a broker's regions, probes them all at once and ranks them for this player. It needs no ticket. The probing takes under
        /// a second plus the slowest round trip. Disposing the client cancels it.
        /// </summary>
        /// <exception cref="ArgumentException">The broker's URL or pin cannot be used.</exception>
        /// <exception cref="CulvertException">The broker refused, or cannot be reached.</exception>
        public Task<RegionReport> FindRegionAsync(RegionQuery query, CancellationToken cancel = default)
        {
            var broker = new BrokerClient(query.BrokerUrl, query.BrokerPin, query.AllowPlaintext);
            string? current = query.Current;
            return RunAsync(async running =>
            {
                Region[] regions;
                using (broker)
                {
                    var list = await broker.CallAsync("GET", "/v1/regions", null, null, running).ConfigureAwait(false);
                    regions = list["regions"].Items.Take(Measurements.MaxRegions).Select(region => new Region(region)).ToArray();
                }
                var measured = await Prober.MeasureAsync(regions, Network.Workers, running).ConfigureAwait(false);
                return new RegionReport(Ranker.Rank(regions, measured, current), regions, measured);
            }, cancel);
        }
    }
}
