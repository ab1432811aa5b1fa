using System;

namespace Culvert.Engine
{
    /// <summary>Bytes of each kind of data.</summary>
    internal struct Amounts
    {
        public long Unreliable, Reliable, Stream;

        public readonly long Messages => Unreliable + Reliable;

        public readonly long Total => Messages + Stream;
    }

    /// <summary>
    /// Decides how much data may be on its way. Bytes handed to a socket can be neither withdrawn nor overtaken, so only a little
    /// may be in flight, and the rest waits in the outbox. Pings mark places in the flow, and their pongs show the rate and the queue.
    /// </summary>
    internal sealed class Flight
    {
        private const double ReliableAllowance = 0.08, UnreliableAllowance = 0.16;

        // From this much queueing, the measured rate is taken as all that the link has.
        private const double FullQueue = 0.04;

        // What a link is trusted with unmeasured: several voices. A higher rate is forgotten, but not between keyframes.
        private const double MinRate = 32 << 10, RateHalfLife = 2;

        // The quickest way out is remembered for one to two of these, so that a longer path or a drifting clock is followed.
        private const double DelayMemory = 5;
        private const double MarkInterval = 0.1;
        private const int MaxFlight = 8 << 20, MinBatch = 1024, MaxBatch = 64 << 10, MarkBytes = 2048, MaxMarks = 128;

        private readonly Fifo<Mark> marks = new();
        private readonly StreamWindow window = new();
        private Amounts sent, acked;
        private Mark last = new() { At = double.NegativeInfinity };
        private double ackedAt, rate = MinRate, emptyTrip = 0.1;
        private double leastOut = Loop.Never, earlierLeastOut = Loop.Never, leastOutSince;
        private long received, lost;

        /// <summary>The smoothed round trip, or 0 before the first pong.</summary>
        public double RoundTrip { get; private set; }

        /// <summary>The round trip to allow for, which has a value from the start.</summary>
        public double ExpectedTrip => Math.Max(RoundTrip, emptyTrip);

        /// <summary>How long the last ping waited on its way out.</summary>
        public double Queue { get; private set; }

        public double Loss => (double)lost / Math.Max(acked.Total, 1);

        /// <summary>The share lost in about the last second of sending.</summary>
        public double RecentLoss { get; private set; }

        public int Unanswered => marks.Count;

        public double LastPingAt => last.At;

        public double OldestPingAt => marks.Count == 0 ? Loop.Never : marks[0].At;

        public bool HasUnmarked => sent.Total > last.Sent.Total;

        public bool HasUnmarkedReliable => sent.Reliable > last.Sent.Reliable;

        /// <summary>What the next batch may hold. Batches are a fraction of each limit, so that pings fall between them.</summary>
        public Amounts Budget()
        {
            long reliable = sent.Reliable - acked.Reliable, messages = sent.Messages - acked.Messages;
            long limit = Limit(ReliableAllowance), batch = Math.Clamp(limit / 4, MinBatch, MaxBatch);
            return new Amounts
            {
                // Reliable data beyond its limit, as when the rate has just fallen, must not silence voice.
                Unreliable = Math.Min(Limit(UnreliableAllowance) - messages + Math.Max(reliable - limit, 0), batch),
                // Reliable data keeps a quarter of its limit whatever else flows.
                Reliable = Math.Min(Math.Max(limit - messages, (limit / 4) - reliable), batch),
                Stream = window.Budget(sent.Stream - acked.Stream, emptyTrip),
            };
        }

        public void Wrote(double now, in Amounts taken)
        {
            if (sent.Total == acked.Total)
            {
                ackedAt = now; // idle time says nothing about the rate
            }
            sent.Unreliable += taken.Unreliable;
            sent.Reliable += taken.Reliable;
            sent.Stream += taken.Stream;
        }

        /// <summary>Whether a ping should follow what was just written. Blocked says that more is waiting for room.</summary>
        public bool WantsPing(double now, bool blocked)
        {
            long unmarked = sent.Total - last.Sent.Total;
            return sent.Stream > last.Sent.Stream || unmarked >= Limit(UnreliableAllowance) / 3
                || (unmarked >= MarkBytes && now - last.At >= MarkInterval) || (blocked && (unmarked >= MinBatch || marks.Count == 0));
        }

        /// <summary>Numbers a ping, or returns 0 if too many are unanswered. Where pings can be lost, the oldest makes way.</summary>
        public ulong Ping(double now, bool lossy)
        {
            if (marks.Count == MaxMarks)
            {
                if (!lossy)
                {
                    return 0;
                }
                marks.Pop();
            }
            last = new Mark { Id = last.Id + 1, At = now, Sent = sent, Acked = acked.Total, AckedAt = ackedAt };
            marks.Push(last);
            return last.Id;
        }

        /// <summary>Gives up on the pings that are waiting, and on the data before them.</summary>
        public void Forget()
        {
            while (marks.Count > 0)
            {
                marks.Pop();
            }
            acked = last.Sent = sent;
        }

        /// <summary>Takes a pong, unless it names no ping that is waiting. On a sealed path it counts the bytes that have arrived.</summary>
        public bool Answered(double now, ulong id, double readAt, long? arrived = null)
        {
            if (marks.Count == 0 || id < marks[0].Id || id > last.Id)
            {
                return false;
            }
            var mark = marks.Pop();
            while (mark.Id < id)
            {
                mark = marks.Pop();
            }
            MeasureDelay(now, now - mark.At, readAt - mark.At);
            if (arrived is long count && mark.Sent.Total > acked.Total)
            {
                long expected = mark.Sent.Total - acked.Total, missing = expected - Math.Clamp(count - received, 0, expected);
                (received, lost) = (count, lost + missing);
                RecentLoss += (((double)missing / expected) - RecentLoss) / 4;
            }

            double latest = (1 - RecentLoss) * (mark.Sent.Total - mark.Acked) / Math.Max(now - mark.AckedAt, 0.001);
            double remembered = Queue >= FullQueue ? 0 : rate * Math.Pow(2, -(now - ackedAt) / RateHalfLife);
            rate = Math.Max(Math.Max(latest, remembered), MinRate);
            if (mark.Sent.Stream > acked.Stream)
            {
                window.Observe(now, mark.At, Queue, emptyTrip, mark.Sent.Stream - acked.Stream, sent.Stream - acked.Stream);
            }
            (acked, ackedAt) = (mark.Sent, now);
            return true;
        }

        private long Limit(double allowance) => (long)Math.Min(rate * (emptyTrip + allowance), MaxFlight);

        // Only the way out is judged, so that a download does not pass for a queue of ours.
        private void MeasureDelay(double now, double trip, double wayOut)
        {
            // Messages that fill the link keep a queue standing, which must not pass for a longer path.
            if (sent.Messages - acked.Messages >= Limit(FullQueue))
            {
                leastOutSince = now;
            }
            else if (now - leastOutSince > DelayMemory)
            {
                (earlierLeastOut, leastOut, leastOutSince) = (leastOut, Loop.Never, now);
            }
            leastOut = Math.Min(leastOut, wayOut);
            Queue = Math.Min(wayOut - Math.Min(leastOut, earlierLeastOut), trip);
            double gain = RoundTrip == 0 ? 1 : 0.125;
            RoundTrip += (Math.Max(trip, 1e-5) - RoundTrip) * gain;
            emptyTrip += (trip - Queue - emptyTrip) * gain;
        }

        private struct Mark
        {
            public ulong Id;
            public double At, AckedAt;
            public Amounts Sent;
            public long Acked;
        }
    }
}
