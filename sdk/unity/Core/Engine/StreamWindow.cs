using System;

namespace Culvert.Engine
{
    /// <summary>
    /// Gives streams what the link has spare. Timers on Windows are too coarse to pace by, so pongs set the pace: each frees a small
    /// burst of a window that grows while pings find no queue, and shrinks when they do.
    /// </summary>
    internal sealed class StreamWindow
    {
        private const double Packet = 1100, MinSize = 2 * Packet, MaxSize = 2 << 20, MaxBurst = 64 << 10;

        // How much of the rate leaves at once, which is the most that voice waits behind.
        private const double BurstTime = 0.003;
        private const double ToleratedQueue = 0.004, MaxExcuse = 0.02, Millisecond = 0.001;

        // After a queue the window creeps up by the least step each round trip, and by more once it is past where that formed.
        private const double LeastStep = 0.02, GreatestStep = 0.25;

        private double size = 8 * Packet, step = GreatestStep, ceiling, changedAt, jitter, lastQueue;

        // The run of pings that have all found a queue.
        private int queuedPings;
        private double queuedSince, leastQueue;

        public long Budget(long inFlight, double emptyTrip)
        {
            double room = size - inFlight, burst = Burst(emptyTrip);
            return room >= burst / 2 ? (long)Math.Min(room, burst) : 0;
        }

        public void Observe(double now, double sentAt, double queue, double emptyTrip, long delivered, long inFlight)
        {
            // One hiccup must not pass for jitter, which excuses a queue.
            jitter += (Math.Min(Math.Abs(queue - lastQueue), Math.Min((2 * jitter) + Millisecond, MaxExcuse)) - jitter) / 16;
            lastQueue = queue;
            if (sentAt < changedAt)
            {
                return; // it shows the window before
            }
            double ownBurst = Math.Min(Burst(emptyTrip) / size * emptyTrip, MaxExcuse);
            if (queue <= ToleratedQueue + ownBurst + (2 * jitter))
            {
                queuedPings = 0;
                if (inFlight >= size / 2)
                {
                    Grow(delivered);
                }
                return;
            }

            // Jitter and repairs delay some pings, and a queue delays them all.
            (queuedSince, leastQueue) = queuedPings++ == 0 ? (sentAt, queue) : (queuedSince, Math.Min(leastQueue, queue));
            if (queuedPings >= 3 && sentAt - queuedSince >= 8 * jitter)
            {
                // Going under what the path holds empties the queue, which keeps its measure true.
                (ceiling, step, changedAt, queuedPings) = (size, LeastStep, now, 0);
                size = Math.Max(size * Math.Max(0.9 * emptyTrip / (emptyTrip + leastQueue), 0.5), MinSize);
            }
        }

        private double Burst(double emptyTrip) =>
            Math.Clamp(size * Math.Clamp(BurstTime / Math.Max(emptyTrip, Millisecond), 1.0 / 64, 1.0 / 4), Packet, MaxBurst);

        private void Grow(long delivered)
        {
            if (ceiling > 0)
            {
                step = size > ceiling ? Math.Min(step * Math.Pow(1.5, delivered / size), GreatestStep) : LeastStep;
            }
            bool afterDeepRetreat = size < 0.7 * ceiling;
            size = Math.Min(size + (delivered * (afterDeepRetreat ? GreatestStep / 2 : step)), MaxSize);
        }
    }
}
