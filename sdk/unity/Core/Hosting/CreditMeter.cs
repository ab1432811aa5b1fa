using System;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Hosting
{
    /// <summary>The credit that a member has for a channel or a stream. It comes back as the hub has room and the member's rate allows.</summary>
    internal sealed class CreditMeter
    {
        // Lumps keep Credit frames few. Larger ones would make a paused sender go in bursts.
        private const int MaxLump = 32 << 10;
        private const double ThrottleInterval = 0.1;

        private readonly FrameType frame;
        private readonly TokenBucket? rate;
        private readonly double reserve; // the share of the rate's bucket that is left for more urgent data
        private int spent;

        private CreditMeter(FrameType frame, int window, TokenBucket? rate, double reserve) =>
            (this.frame, Window, this.rate, this.reserve) = (frame, Math.Min(window, rate?.Burst ?? window), rate, reserve);

        public int Window { get; }

        public bool Owes => spent >= Lump;

        private int Lump => Math.Min(Window / 4, MaxLump);

        /// <summary>It leaves half of the rate's bucket, so that a member's bulk does not cut off its voice.</summary>
        public static CreditMeter ForChannel(int window, TokenBucket? rate) => new(FrameType.Credit, window, rate, 0.5);

        /// <summary>It starts with no credit, so that many streams are no way around the rate, and comes after reliable data.</summary>
        public static CreditMeter ForStream(int window, TokenBucket? rate)
        {
            var meter = new CreditMeter(FrameType.StreamCredit, window, rate, 0.875);
            meter.spent = meter.Window;
            return meter;
        }

        public void Charge(int cost) => spent += cost <= Window - spent
            ? cost
            : throw CulvertException.Protocol($"data costing {cost} was sent with a credit of {Window - spent}: wait for more");

        /// <summary>Returns what has been spent, less the bytes that are still held, and says when it is next due.</summary>
        public double Repay(double now, int held, HubConnection to, ulong id)
        {
            int owed = spent - held;
            if (owed < Lump)
            {
                return Loop.Never;
            }
            int amount = rate == null ? owed : (int)Math.Clamp(rate.Left - (rate.Burst * reserve), 0, owed);
            if (amount >= Math.Min(Window / 16, Credit.MinPart))
            {
                rate?.Take(amount);
                spent -= amount;
                to.Begin(frame).Number(id).Number((ulong)amount).End();
            }
            return amount < owed ? now + ThrottleInterval : Loop.Never;
        }

        /// <summary>Charges the rate for what was sent and never repaid, so that rejoining is no way around it.</summary>
        public void Settle() => rate?.Take(spent);
    }
}
