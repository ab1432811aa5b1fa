using System;
using System.Collections.Generic;
using Culvert.Wire;

namespace Culvert.Client
{
    /// <summary>
    /// Numbers one channel's unreliable and sequenced messages. A member's number for a message is the broadcasts so far plus the
    /// messages addressed to that member, so that it sees no gap for what went to others.
    /// </summary>
    internal sealed class UnreliableSender
    {
        // For this long, small sequenced messages take the path of a large one. As datagrams they would overtake it, and a keyframe
        // would be discarded for the small frame after it.
        private const double FollowTime = 1;

        // The most that one recipient adds to a route.
        private const int MaxEntry = 16;

        private readonly Channel channel;
        private readonly ulong[] broadcasts = new ulong[3], counted = new ulong[3];
        private readonly FrameWriter route = new();
        private double largeAt = double.NegativeInfinity;

        public UnreliableSender(Channel channel) => this.channel = channel;

        /// <summary>With no list, it is a broadcast.</summary>
        public void Send(double now, ReadOnlySpan<byte> payload, Delivery delivery, List<Peer>? recipients, int level)
        {
            if (recipients?.Count == 0)
            {
                return;
            }
            int kind = (int)delivery;
            var header = new DataHeader { Delivery = delivery, Large = payload.Length > Frame.MaxPacketPayload };
            if (delivery == Delivery.Sequenced)
            {
                largeAt = header.Large ? now : largeAt;
                header.Large = now - largeAt < FollowTime;
            }
            header.Level = (byte)(channel.Connection.Can(Capabilities.Roles) ? level : 0);
            header.Counted = recipients != null && channel.Connection.Can(Capabilities.Counted);
            (header.Sequence, header.Broadcasts) = header.Counted ? (++counted[kind], broadcasts[kind]) : (++broadcasts[kind], 0);

            var queue = header.Large ? channel.Out.Large : channel.Out.Small;
            route.Clear();
            for (int i = 0; i < recipients?.Count; i++)
            {
                // A small message is repeated for each stretch of its list that fits the packet beside it.
                if (!header.Large && route.Length + MaxEntry > Frame.MaxDatagram - DataFrame.MaxOverhead - payload.Length)
                {
                    queue.Push(now, header, route.Span, payload);
                    route.Clear();
                }
                route.Number(recipients[i].Number);
                if (header.Counted)
                {
                    route.Number(++recipients[i].Counts[kind]);
                }
            }
            queue.Push(now, header, route.Span, payload);
        }
    }
}
