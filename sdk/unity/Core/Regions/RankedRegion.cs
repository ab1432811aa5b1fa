namespace Culvert
{
    /// <summary>One region's place in a ranking.</summary>
    public sealed class RankedRegion
    {
        internal RankedRegion(string region, double score, bool reached, string reason) => (Region, Score, Reached, Reason) = (region, score, reached, reason);

        /// <summary>The region's id.</summary>
        public string Region { get; }

        /// <summary>In milliseconds, and lower is better. A region that was not reached has 100,000.</summary>
        public double Score { get; }

        /// <summary>Whether the region answered.</summary>
        public bool Reached { get; }

        /// <summary>Explains the score and the place to a person. Its wording may change.</summary>
        public string Reason { get; }
    }
}
