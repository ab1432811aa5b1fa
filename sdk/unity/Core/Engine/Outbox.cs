using System;
using System.Collections.Generic;
using Culvert.Wire;

namespace Culvert.Engine
{
    /// <summary>
    /// What waits to leave on one connection. Control goes first, then unreliable and sequenced messages, then reliable ones, then
    /// streams. Channels take turns, as do streams, so that no backlog holds up another.
    /// </summary>
    internal sealed class Outbox
    {
        private readonly List<SendChannel> channels = new();
        private readonly List<SendStream> streams = new();
        private readonly bool serving;
        private int smallTurn, largeTurn, reliableTurn, streamTurn;

        /// <summary>A server names the sender on every part of a message. A client names the recipients on the first only.</summary>
        public Outbox(bool serving) => this.serving = serving;

        public FrameWriter Control { get; } = new();

        public Drops Drops { get; } = new();

        public Sharers Sharers { get; } = new();

        public double AckAt
        {
            get
            {
                double at = Loop.Never;
                foreach (var channel in channels)
                {
                    at = Math.Min(at, channel.AckAt);
                }
                return at;
            }
        }

        public SendChannel OpenChannel(ulong id)
        {
            channels.Add(new SendChannel(id, Drops));
            return channels[channels.Count - 1];
        }

        /// <summary>Discards the channel's unreliable messages. The reliable ones are its membership's.</summary>
        public void CloseChannel(SendChannel channel)
        {
            channels.Remove(channel);
            channel.Small.Clear();
            channel.Large.Clear();
        }

        public SendStream OpenStream(ulong id)
        {
            streams.Add(new SendStream(id));
            return streams[streams.Count - 1];
        }

        /// <summary>Writes the control frames, and any Ack that is due or can go with them.</summary>
        public void TakeControl(double now, FrameWriter writer)
        {
            writer.Raw(Control.Span);
            foreach (var channel in channels)
            {
                if (now >= channel.AckAt || (Control.Length > 0 && channel.AckAt < Loop.Never))
                {
                    channel.WriteAck(writer);
                }
            }
            Control.Clear();
        }

        /// <summary>Writes as much data as the budget allows, and reports whether that held any back.</summary>
        public bool TakeData(double now, in Amounts budget, bool withSmall, FrameWriter writer, out Amounts taken)
        {
            int start = writer.Length;
            bool waits = withSmall && TakeSmall(now, start + budget.Unreliable, int.MaxValue, writer);
            waits |= TakeLarge(now, start + budget.Unreliable, writer);
            taken.Unreliable = writer.Length - start;
            waits |= TakeReliable(writer.Length + budget.Reliable, writer);
            taken.Reliable = writer.Length - start - taken.Unreliable;
            waits |= TakeStreams(now, writer.Length + budget.Stream, writer);
            taken.Stream = writer.Length - start - taken.Unreliable - taken.Reliable;
            return waits;
        }

        // Each of these gives a frame to each queue in turn, until the writer's length reaches an end. It reports whether more waits.

        /// <summary>No frame takes the writer past the hard end.</summary>
        public bool TakeSmall(double now, long end, int hardEnd, FrameWriter writer)
        {
            for (int idle = 0; idle < channels.Count; idle++, smallTurn++)
            {
                var channel = channels[smallTurn %= channels.Count];
                if (!channel.Small.HasFresh(now))
                {
                    continue;
                }
                if (writer.Length >= end || (writer.Length > 0 && channel.Small.NextSize > hardEnd - writer.Length))
                {
                    return true;
                }
                channel.Small.WritePart(channel.Id, Frame.MaxPart, serving, writer);
                idle = -1;
            }
            return false;
        }

        private bool TakeLarge(double now, long end, FrameWriter writer)
        {
            for (int idle = 0; idle < channels.Count; idle++, largeTurn++)
            {
                var channel = channels[largeTurn %= channels.Count];
                if (!channel.Large.HasFresh(now))
                {
                    continue;
                }
                if (writer.Length >= end)
                {
                    return true;
                }
                channel.Large.WritePart(channel.Id, (int)Math.Clamp(end - writer.Length, Credit.MinPart, Frame.MaxPart), serving, writer);
                idle = -1;
            }
            return false;
        }

        private bool TakeReliable(long end, FrameWriter writer)
        {
            for (int idle = 0; idle < channels.Count; idle++, reliableTurn++)
            {
                var channel = channels[reliableTurn %= channels.Count];
                if (!channel.HasReliable)
                {
                    continue;
                }
                if (writer.Length >= end)
                {
                    return true;
                }
                channel.Credit.Spend(channel.Reliable!.WritePart(channel.Id, channel.Credit.Room(end - writer.Length), serving, writer));
                idle = -1;
            }
            return false;
        }

        private bool TakeStreams(double now, long end, FrameWriter writer)
        {
            streams.RemoveAll(stream => stream.Finished);
            Sharers.BeginBatch();
            for (int idle = 0; idle < streams.Count; idle++, streamTurn++)
            {
                var stream = streams[streamTurn %= streams.Count];
                if (!stream.HasFrame)
                {
                    continue;
                }
                if (writer.Length >= end)
                {
                    return true;
                }
                if (Sharers.TryWrite(stream, now, end - writer.Length, writer))
                {
                    idle = -1;
                }
            }
            return false;
        }
    }
}
