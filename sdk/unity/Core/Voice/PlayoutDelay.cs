using System;
using System.Collections.Generic;
using static Culvert.Voice.VoiceFrame;

namespace Culvert.Voice
{
    /// <summary>
    /// Follows how long frames take to come. A transit is a frame's arrival less its timestamp, so it includes the difference between
    /// the two clocks, and follows their drift.
    /// </summary>
    internal sealed class PlayoutDelay
    {
        public const int MaxJitter = 500 * Millisecond;

        // The delay covers all but a thirty-third of the last few seconds' frames. A later one is cheaper to conceal than to wait for.
        private const int HistorySize = 200, LateShare = 33, Margin = 2 * Millisecond;

        // Until there are enough frames to tell, the jitter is taken to be what it last was.
        private const int EnoughFrames = 25;

        private readonly Queue<long> recent = new();
        private readonly List<long> sorted = new();
        private long jitter = 20 * Millisecond;

        public bool IsEmpty => sorted.Count == 0;

        /// <summary>What to add to a timestamp to get its time to play. There must have been a frame.</summary>
        public long Target => sorted[0] + Math.Max(Spread, jitter) + Margin;

        private long Spread => Math.Min(sorted[sorted.Count - 1 - (sorted.Count / LateShare)] - sorted[0], MaxJitter);

        public void Add(long transit)
        {
            if (recent.Count == HistorySize)
            {
                sorted.RemoveAt(sorted.BinarySearch(recent.Dequeue()));
            }
            recent.Enqueue(transit);
            int at = sorted.BinarySearch(transit);
            sorted.Insert(at < 0 ? ~at : at, transit);
            jitter = sorted.Count >= EnoughFrames ? Spread : jitter;
        }

        /// <summary>For when the transits no longer hold. The jitter likely does.</summary>
        public void Forget()
        {
            recent.Clear();
            sorted.Clear();
        }
    }
}
