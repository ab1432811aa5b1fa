using System;

namespace Culvert.Client
{
    /// <summary>Counts failed tries, and spaces the next. It never waits less than a server asked for.</summary>
    internal sealed class Backoff
    {
        // The limit is low so that, with its jitter and a dial, a pipe is back within 3 s of its relay.
        private const double First = 0.1, Max = 1;

        // A relay's clients all lose it in the same moment, and must not all return in the same moment. A move concerns only one
        // match, and its players are mid-sentence.
        private const double LossSpread = 0.2, MoveSpread = 0.05;

        private readonly Random random;

        public Backoff(Random random) => this.random = random;

        public int Tries { get; private set; }

        public static double RetryAfter(CulvertException? failure) => failure?.RetryAfter.TotalSeconds ?? 0;

        public void Reset() => Tries = 0;

        public double Next(CulvertException? failure)
        {
            double step = Math.Min(First * Math.Pow(2, Tries++), Max);
            return Math.Max(step / 2, RetryAfter(failure)) + (random.NextDouble() * step);
        }

        /// <summary>The wait after a channel has ended.</summary>
        public double AfterLoss(CulvertException cause)
        {
            if (Tries > 0)
            {
                return Next(cause);
            }
            Tries++;
            return RetryAfter(cause) + (random.NextDouble() * (cause.Reason == Reasons.Moved ? MoveSpread : LossSpread));
        }
    }
}
