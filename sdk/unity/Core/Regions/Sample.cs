using System;
using System.Collections.Generic;

namespace Culvert.Regions
{
    /// <summary>The outcome of a run of probes.</summary>
    internal sealed class Sample
    {
        public int Sent { get; set; }

        public List<double> RoundTripsMs { get; } = new();

        public bool Answered => RoundTripsMs.Count > 0;

        /// <summary>One probe in ten is forgiven. Counted, a single unlucky packet would cost a region 50 ms.</summary>
        public double Loss => Answered ? Math.Max(Sent - RoundTripsMs.Count - (Sent / 10), 0) / (double)Sent : 1;

        public Measurement Summarise(string id)
        {
            RoundTripsMs.Sort();
            int count = RoundTripsMs.Count;
            return new Measurement(id, Answered ? Ranker.Rounded((RoundTripsMs[(count - 1) / 2] + RoundTripsMs[count / 2]) / 2) : 0, Loss);
        }
    }
}
