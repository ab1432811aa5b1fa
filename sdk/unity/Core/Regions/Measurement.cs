namespace Culvert
{
    /// <summary>One player's path to one region. With a value out of range, the region counts as not reached.</summary>
    public sealed class Measurement
    {
        // Beyond any path that a game could use.
        private const double MaxRttMs = 10_000;

        /// <summary>Makes a measurement. JSON cannot hold a number that is not finite, so such a one becomes -1.</summary>
        public Measurement(string id, double rttMs, double loss = 0) => (Id, RttMs, Loss) = (id, double.IsFinite(rttMs) ? rttMs : -1, double.IsFinite(loss) ? loss : -1);

        /// <summary>The region's id.</summary>
        public string Id { get; }

        /// <summary>The median round trip, from 0 to 10,000.</summary>
        public double RttMs { get; }

        /// <summary>The share of probes lost, from 0 to 1. A region that did not answer has 1.</summary>
        public double Loss { get; }

        internal bool Usable => RttMs is >= 0 and <= MaxRttMs && Loss is >= 0 and < 1;
    }
}
