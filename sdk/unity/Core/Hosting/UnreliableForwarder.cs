using System;
using System.Collections.Generic;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Hosting
{
    /// <summary>Passes on one channel's unreliable and sequenced messages.</summary>
    internal sealed class UnreliableForwarder
    {
        private readonly Hub hub;
        private readonly HubChannel from;
        private readonly byte[] asSender;
        private readonly Numbering unreliable = new(), sequenced = new();
        private readonly HashSet<HubChannel> named = new();

        // A large message is joined here, which lets each recipient's queue drop whole ones.
        private readonly LargeMessage large = new();
        private DataHeader largeHeader;
        private PooledBytes largeRoute;

        public UnreliableForwarder(Hub hub, HubChannel from) => (this.hub, this.from, asSender) = (hub, from, new FrameWriter().Number(from.Number).Span.ToArray());

        public void OnData(in DataFrame data)
        {
            if (!data.Header.Large)
            {
                Forward(data.Header, data.Route, data.Payload, Frame.MaxPacketPayload);
                return;
            }
            if (!large.Continues(data.Header))
            {
                largeRoute.Release();
                (largeHeader, largeRoute) = (data.Header, PooledBytes.Copy(data.Route));
            }
            if (large.Add(data, out var whole))
            {
                Forward(largeHeader, largeRoute.Span, whole.Span, Frame.MaxUnreliable);
                whole.Release();
            }
            else if (!data.More)
            {
                from.Refuse(Reasons.TooLarge, Frame.MaxUnreliable);
            }
        }

        public void Forget(HubChannel recipient)
        {
            unreliable.Forget(recipient);
            sequenced.Forget(recipient);
        }

        public void Clear()
        {
            large.Clear();
            largeRoute.Release();
            unreliable.Clear();
            sequenced.Clear();
        }

        private void Forward(in DataHeader header, ReadOnlySpan<byte> route, ReadOnlySpan<byte> payload, int limit)
        {
            var (grant, numbering) = (from.Member.Grant, header.Delivery == Delivery.Sequenced ? sequenced : unreliable);
            string? refusal = !grant.May(Permissions.Send) ? Reasons.NotPermitted
                : payload.Length > limit ? Reasons.TooLarge
                : grant.Rate?.TryTake(Math.Max(payload.Length, 1)) == false ? Reasons.RateLimited
                : null;
            if (refusal != null)
            {
                from.Refuse(refusal, payload.Length);
            }
            else if (header.Large && !numbering.LargeRises(header))
            {
                from.Connection.Link.Outbox.Drops.Add(Drop.Superseded);
            }
            else if (route.IsEmpty && !header.Counted)
            {
                foreach (var member in hub.Members)
                {
                    Push(member.Channel, header, numbering, 0, payload);
                }
            }
            else
            {
                for (var list = new FrameReader(route); list.HasMore;)
                {
                    var (to, count) = (hub.ByNumber(list.Number()), header.Counted ? list.Number() : 0);
                    if (to != null && named.Add(to))
                    {
                        Push(to, header, numbering, count, payload);
                    }
                }
                named.Clear();
            }
        }

        private void Push(HubChannel to, in DataHeader header, Numbering numbering, ulong count, ReadOnlySpan<byte> payload)
        {
            if (to.IsOpen && to.Member.TakesFrom(from.Member) && (!header.Large || to.Connection.Can(Capabilities.LargeMessages)))
            {
                var stamped = new DataHeader { Delivery = header.Delivery, Large = header.Large, Sequence = numbering.For(to, header, count, out bool overtaken) };
                if (overtaken && header.Delivery == Delivery.Sequenced)
                {
                    to.Connection.Link.Outbox.Drops.Add(Drop.Superseded);
                    return;
                }
                (header.Large ? to.Out.Large : to.Out.Small).Push(hub.Loop.Now, stamped, asSender, payload);
            }
        }
    }
}
