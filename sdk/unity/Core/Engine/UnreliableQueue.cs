using System;
using Culvert.Wire;

namespace Culvert.Engine
{
    /// <summary>One channel's unreliable and sequenced messages of one kind: those that fit a packet, or those that go in parts.</summary>
    internal sealed class UnreliableQueue
    {
        // About a jitter buffer's worth. A large message may wait behind a keyframe, and once begun it is finished, unless that takes
        // absurdly long, so that a full link loses whole messages and not a piece of each.
        private const double MaxSmallWait = 0.1, MaxLargeWait = 0.2, MaxLargeAge = 2;
        private const int SmallRoom = 512 << 10, LargeRoom = 4 << 20;

        private readonly Fifo<Waiting> waiting = new();
        private readonly Drops drops;
        private readonly bool large;
        private int bytes, offset;

        public UnreliableQueue(Drops drops, bool large) => (this.drops, this.large) = (drops, large);

        /// <summary>The most that the next frame of a small message can take.</summary>
        public int NextSize => waiting[0].Bytes.Length + DataFrame.MaxOverhead;

        public void Push(double now, in DataHeader header, ReadOnlySpan<byte> route, ReadOnlySpan<byte> payload)
        {
            var message = new Waiting { Header = header, At = now, RouteSize = route.Length, Bytes = PooledBytes.Copy(route) };
            message.Bytes.Append(payload);
            bytes += message.Bytes.Length + Frame.PartOverhead;
            while (HasFresh(now) && bytes > (large ? LargeRoom : SmallRoom))
            {
                Discard(Drop.Backlog);
            }
            waiting.Push(message);
        }

        /// <summary>Drops what has waited too long, and reports whether anything is left.</summary>
        public bool HasFresh(double now)
        {
            while (waiting.Count > 0 && now - waiting[0].At > (offset > 0 ? MaxLargeAge : large ? MaxLargeWait : MaxSmallWait))
            {
                Discard(Drop.Stale);
            }
            return waiting.Count > 0;
        }

        public void WritePart(ulong channel, int room, bool routeOnEveryPart, FrameWriter writer)
        {
            ref var message = ref waiting[0];
            var rest = message.Bytes.Span.Slice(message.RouteSize + offset);
            var route = message.Bytes.Span.Slice(0, offset == 0 || routeOnEveryPart ? message.RouteSize : 0);
            int size = Math.Min(rest.Length, room);
            new DataFrame { Channel = channel, Header = message.Header, More = size < rest.Length, Route = route, Payload = rest.Slice(0, size) }
                .WriteTo(writer);
            offset += size;
            if (size == rest.Length)
            {
                Pop();
            }
        }

        public void Clear()
        {
            while (waiting.Count > 0)
            {
                Discard(Drop.PipeClosed);
            }
        }

        private void Discard(Drop reason)
        {
            drops.Add(reason);
            Pop();
        }

        private void Pop()
        {
            var message = waiting.Pop();
            (bytes, offset) = (bytes - message.Bytes.Length - Frame.PartOverhead, 0);
            message.Bytes.Release();
        }

        private struct Waiting
        {
            public DataHeader Header;
            public double At;
            public int RouteSize;
            public PooledBytes Bytes; // the route, and then the payload
        }
    }
}
