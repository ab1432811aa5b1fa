using System;
using Culvert.Engine;

namespace Culvert.Hosting
{
    /// <summary>A rate with a burst. It starts full.</summary>
    internal sealed class TokenBucket
    {
        private readonly Loop loop;
        private readonly double rate;
        private double left, at;

        public TokenBucket(Loop loop, double rate, int burst) => (this.loop, this.rate, Burst, left, at) = (loop, rate, burst, burst, loop.Now);

        public int Burst { get; }

        public double Left => Math.Min(left + ((loop.Now - at) * rate), Burst);

        /// <summary>It may go into debt.</summary>
        public void Take(double amount) => (left, at) = (Left - amount, loop.Now);

        public bool TryTake(double amount)
        {
            bool enough = Left >= amount;
            Take(enough ? amount : 0);
            return enough;
        }
    }
}
