using System;
using System.Collections.Generic;
using Culvert.Wire;

namespace Culvert.Engine
{
    /// <summary>Puts streams that are at the same offset of the same content in one frame. internal/engine/outbox/share.go has the rules.</summary>
    internal sealed class Sharers
    {
        // A stream may hold others back for the first of these, and for a third of the time since, saving up to the second.
        private const double FirstPatience = 0.25, MaxPatience = 3;

        // This ends a wait when windows are too small to show who is held back.
        private const double MaxStall = 2;

        // A stream that has yet to start waits for others that are just behind, as they are after a failover.
        private const double CatchUpBytes = 2 << 20, CatchUpTime = 5;

        private readonly List<Place> places = new(), group = new(), laggards = new();

        /// <summary>When the first of the waits that the last batch found ends.</summary>
        public double WaitEndsAt { get; private set; } = Loop.Never;

        /// <summary>Fails if the stream still has data queued, or has ended.</summary>
        public bool Add(SendStream stream, double now, (ulong Channel, string Name) content, long offset)
        {
            if (stream.Data.Length > 0 || stream.Drained || Find(stream) != null)
            {
                return false;
            }
            places.Add(new Place(stream, now, content, offset));
            places.Sort((a, b) => a.Stream.Id.CompareTo(b.Stream.Id));
            return true;
        }

        public void BeginBatch()
        {
            places.RemoveAll(place => place.Stream.Drained);
            WaitEndsAt = Loop.Never;
        }

        /// <summary>
        /// Writes a stream's next frame, unless it must wait. Data goes to all that are at its offset. Each of them has a turn, so a
        /// group's share of the link follows its size.
        /// </summary>
        public bool TryWrite(SendStream stream, double now, long budget, FrameWriter writer)
        {
            if (stream.Data.Length == 0 || Find(stream) is not { } at)
            {
                stream.WriteFrame(budget, writer);
                return true;
            }
            double until = Gather(at, now, out long gap);
            if (until < Loop.Never)
            {
                WaitEndsAt = Math.Min(WaitEndsAt, until);
                return false;
            }
            foreach (var laggard in laggards)
            {
                laggard.EndStall(now);
            }
            int size = (int)Math.Min(gap, Frame.MaxPart);
            _ = group.Count > 1 ? writer.Begin(FrameType.SharedData).Number((ulong)group.Count) : writer.Begin(FrameType.StreamData);
            foreach (var member in group)
            {
                writer.Number(member.Stream.Id);
                size = Math.Min(size, Math.Min(member.Stream.Data.Length, member.Stream.Credit.Room(budget)));
            }
            var payload = writer.Extend(size);
            foreach (var member in group)
            {
                member.Stream.Credit.Spend(member.Stream.Data.Read(payload) + Frame.PartOverhead);
                (member.Offset, member.StartBy) = (member.Offset + size, 0);
            }
            writer.End();
            return true;
        }

        // It returns when to stop waiting, or never if there is no need to wait. The gap is to the nearest stream ahead, which this one may meet.
        private double Gather(Place at, double now, out long gap)
        {
            group.Clear();
            laggards.Clear();
            gap = long.MaxValue;
            double until = Loop.Never;
            bool idle = false;
            foreach (var other in places)
            {
                long ahead = other.Offset - at.Offset;
                if (other.Content != at.Content || ahead < -CatchUpBytes)
                {
                    continue;
                }
                if (ahead != 0)
                {
                    gap = ahead > 0 ? Math.Min(gap, ahead) : gap;
                    until = ahead < 0 && now < at.StartBy ? at.StartBy : until;
                }
                else if (other.Stream.Data.Length == 0 || !other.Stream.Credit.Usable)
                {
                    laggards.Add(other);
                }
                else if (group.Count < Frame.MaxSharedStreams)
                {
                    group.Add(other);
                    other.EndStall(now);
                    idle |= other.Stream.Credit.Idle;
                }
            }
            foreach (var laggard in laggards)
            {
                double limit = laggard.Stall(now, idle);
                until = now < limit ? Math.Min(until, limit) : until;
            }
            return until;
        }

        private Place? Find(SendStream stream)
        {
            foreach (var place in places)
            {
                if (place.Stream == stream)
                {
                    return place;
                }
            }
            return null;
        }

        /// <summary>A stream's place in its content.</summary>
        private sealed class Place
        {
            private double patience = FirstPatience, earnedAt;

            // When others began to wait for it, and when that began to cost them.
            private double? stalledAt, holdingAt;

            public Place(SendStream stream, double now, (ulong, string) content, long offset) =>
                (Stream, Content, Offset, StartBy, earnedAt) = (stream, content, offset, now + CatchUpTime, now);

            public SendStream Stream { get; }

            public (ulong Channel, string Name) Content { get; }

            public long Offset { get; set; }

            public double StartBy { get; set; }

            /// <summary>Notes that others wait for the stream, and returns when they stop.</summary>
            public double Stall(double now, bool holding)
            {
                stalledAt ??= now;
                if (holding && holdingAt == null)
                {
                    (patience, holdingAt, earnedAt) = (Math.Min(patience + ((now - earnedAt) / 3), MaxPatience), now, now);
                }
                return holdingAt + patience ?? stalledAt.Value + MaxStall;
            }

            public void EndStall(double now) => (patience, stalledAt, holdingAt) = (patience - (now - (holdingAt ?? now)), null, null);
        }
    }
}
