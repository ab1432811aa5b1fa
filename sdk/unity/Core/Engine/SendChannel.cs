using System;
using Culvert.Wire;

namespace Culvert.Engine
{
    /// <summary>The reliable messages that wait to go on a channel.</summary>
    internal interface IReliableSource
    {
        bool AllSent { get; }

        bool CanSend { get; }

        /// <summary>Writes up to so many bytes of a message, and returns what they cost in credit.</summary>
        int WritePart(ulong channel, int room, bool routeOnEveryPart, FrameWriter writer);
    }

    /// <summary>One pipe's share of an outbox.</summary>
    internal sealed class SendChannel
    {
        // This lets an Ack cover several messages, and leaves a coarse timer room within the protocol's 100 ms.
        private const double AckDelay = 0.07;

        private ulong received, delivered;

        public SendChannel(ulong id, Drops drops)
        {
            Id = id;
            Small = new UnreliableQueue(drops, large: false);
            Large = new UnreliableQueue(drops, large: true);
        }

        public ulong Id { get; }

        public UnreliableQueue Small { get; }

        public UnreliableQueue Large { get; }

        /// <summary>The membership's queue, once the channel has joined.</summary>
        public IReliableSource? Reliable { get; set; }

        public Credit Credit { get; } = new();

        public bool HasReliable => Credit.Usable && Reliable?.CanSend == true;

        public double AckAt { get; private set; } = Loop.Never;

        public bool IsEmpty(double now) => Reliable?.AllSent != false && !Small.HasFresh(now) && !Large.HasFresh(now);

        /// <summary>Sends an Ack soon. A later one takes the place of any that has yet to go.</summary>
        public void Acknowledge(double now, ulong received, ulong delivered) =>
            (this.received, this.delivered, AckAt) = (received, delivered, Math.Min(AckAt, now + AckDelay));

        public void WriteAck(FrameWriter writer)
        {
            writer.Begin(FrameType.Ack).Number(Id).Number(received).Number(delivered).End();
            AckAt = Loop.Never;
        }
    }

    /// <summary>What the other end has allowed to be sent on a channel or a stream.</summary>
    internal sealed class Credit
    {
        /// <summary>This keeps a trickle of credit or budget from cutting a message into crumbs.</summary>
        public const int MinPart = 1024;

        private const ulong Max = 1 << 29;

        // This is more than two receivers of the same speed differ by.
        private const int LeastIdle = 64 << 10;

        private int bytes, most;

        public bool Usable => bytes >= MinPart + Frame.PartOverhead;

        /// <summary>Whether so much is unspent that the other end is running out of data.</summary>
        public bool Idle => bytes >= Math.Max(most / 2, LeastIdle);

        public void Grant(ulong more)
        {
            bytes = (int)Math.Min((ulong)bytes + more, Max);
            most = Math.Max(most, bytes);
        }

        /// <summary>The largest payload for the next part.</summary>
        public int Room(long budget) => (int)Math.Clamp(budget, MinPart, Math.Min(bytes - Frame.PartOverhead, Frame.MaxPart));

        public void Spend(int cost) => bytes -= cost;
    }
}
