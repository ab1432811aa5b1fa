using System;
using System.Collections.Generic;
using System.Linq;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Hosting
{
    /// <summary>One connection's ends of the streams that pass through the hub. An end lasts until its member closes it or its channel ends.</summary>
    internal sealed class HubStreams
    {
        // The second keeps one member from crowding others out.
        private const int MaxOpened = 64, MaxToOne = 16;

        // The first ends in the hub get a wide window and the rest a narrow one, so all of them hold under 128 MiB.
        private const int WideEnds = 128, WideWindow = 512 << 10, MaxEnds = 4096, NarrowWindow = 16 << 10;

        private readonly Hub hub;
        private readonly HubConnection connection;
        private readonly Dictionary<ulong, End> ends = new();
        private ulong lastId;

        public HubStreams(Hub hub, HubConnection connection) => (this.hub, this.connection) = (hub, connection);

        private static CulvertException Unwanted => new(Reasons.Refused, "that member takes no streams from this one");

        public void Open(HubChannel? from, ulong id, ulong number, string label)
        {
            if (id % 2 == 0 || ends.ContainsKey(id))
            {
                throw CulvertException.Protocol($"a client's stream needs an odd number that is not in use, not {id}");
            }
            var to = hub.ByNumber(number);
            if (Refusal(from, to) is { } refusal)
            {
                connection.Begin(FrameType.StreamClose).Number(id).Cause(refusal).End();
                connection.Waste(0);
                return;
            }
            var theirs = to!.Connection.Streams;
            End near = Add(from!, id), far = theirs.Add(to, theirs.lastId += 2);
            (near.Peer, far.Peer) = (far, near);
            to.Begin(FrameType.StreamOpen).Number(far.Id).Number(from!.Number).Text(label).End();
        }

        public void Handle(FrameType type, FrameReader reader)
        {
            if (!ends.TryGetValue(reader.Number(), out var end))
            {
                return; // it was refused, or its channel has ended
            }
            var onward = end.Peer.Closed ? null : end.Peer.Out;
            switch (type)
            {
                case FrameType.StreamClose:
                    var cause = reader.Cause(); // a member must not pass its word off as the owner's
                    Close(end, new CulvertException(cause.Reason == Reasons.Refused ? Reasons.Refused : Reasons.StreamClosed, cause.Detail));
                    break;
                case FrameType.StreamCredit:
                    end.Out.Credit.Grant(reader.Number());
                    break;
                case FrameType.StreamAccept when !end.Opened && !end.Accepted:
                    end.Accepted = end.Peer.Accepted = true;
                    if (onward != null)
                    {
                        end.Peer.Channel.Connection.Begin(FrameType.StreamAccept).Number(end.Peer.Id).End();
                    }
                    break;
                case FrameType.StreamEnd when end.Accepted && !end.Complete:
                    end.Complete = true;
                    onward?.End();
                    break;
                case FrameType.StreamData when end.Accepted && !end.Complete && reader.Rest.Length <= Frame.MaxPart:
                    end.Meter.Charge(reader.Rest.Length + Frame.PartOverhead);
                    onward?.Data.Write(reader.Rest);
                    break;
                default:
                    throw CulvertException.Protocol($"{type} is out of place in stream {end.Id}, or too long");
            }
        }

        /// <summary>Returns credit for the data that has been passed on, and says when it is next due.</summary>
        public double Step()
        {
            double next = Loop.Never;
            foreach (var end in ends.Values)
            {
                if (end.Accepted && !end.Complete)
                {
                    next = Math.Min(next, end.Meter.Repay(hub.Loop.Now, end.Peer.Out.Data.Length, connection, end.Id));
                }
            }
            return next;
        }

        public void CloseAll()
        {
            foreach (var end in ends.Values.ToList())
            {
                Close(end, new CulvertException(Reasons.NoSuchMember, "the other member has left the pipe, or lost its connection"));
            }
        }

        /// <summary>Closes the streams that a player, who is now blocked, has opened to this member.</summary>
        public void RefuseFrom(string player)
        {
            foreach (var end in OpenedBy(player).ToList())
            {
                end.Out.Discard();
                end.Out.Close(Unwanted);
                if (!end.Peer.Closed)
                {
                    end.Peer.Channel.Connection.Begin(FrameType.StreamClose).Number(end.Peer.Id).Cause(Unwanted).End();
                    Close(end.Peer, Unwanted);
                }
            }
        }

        private IEnumerable<End> OpenedBy(string player) => ends.Values.Where(end => !end.Opened && end.Peer.Channel.Member.Player == player);

        private CulvertException? Refusal(HubChannel? from, HubChannel? to) =>
            from == null ? new(Reasons.Left, "this member no longer has the pipe")
            : to == null || to == from ? new(Reasons.NoSuchMember, "that player is not in the pipe: wait for it to join")
            : !from.Member.Grant.May(Permissions.Send) ? HubChannel.MayNotSend
            : !to.Member.TakesFrom(from.Member) || !to.Connection.Can(Capabilities.Streams) ? Unwanted
            : hub.StreamEnds >= MaxEnds || ends.Values.Count(end => end.Opened) >= MaxOpened || to.Connection.Streams.OpenedBy(from.Member.Player).Count() >= MaxToOne
                ? new(Reasons.LimitReached, $"a player may open {MaxOpened} streams, {MaxToOne} to one member, and an owner carries {MaxEnds / 2}: close one first")
            : null;

        private End Add(HubChannel channel, ulong id)
        {
            var meter = CreditMeter.ForStream(hub.StreamEnds++ < WideEnds ? WideWindow : NarrowWindow, channel.Member.Grant.Rate);
            return ends[id] = new End(channel, id, connection.Link.Outbox.OpenStream(id), meter);
        }

        // It frees an end, and tells the other: behind this end's data, if that is complete.
        private void Close(End end, CulvertException cause)
        {
            end.Channel.Connection.Streams.ends.Remove(end.Id);
            end.Closed = true;
            end.Out.Abandon();
            hub.StreamEnds--;
            if (!end.Complete)
            {
                end.Peer.Out.Discard();
            }
            end.Peer.Out.Close(cause);
        }

        private sealed class End
        {
            public End(HubChannel channel, ulong id, SendStream outgoing, CreditMeter meter) => (Channel, Id, Out, Meter, Peer) = (channel, id, outgoing, meter, this);

            public HubChannel Channel { get; }

            public ulong Id { get; }

            /// <summary>What goes to this end's member.</summary>
            public SendStream Out { get; }

            /// <summary>What comes from it.</summary>
            public CreditMeter Meter { get; }

            public End Peer { get; set; }

            /// <summary>Whether its member is the opener.</summary>
            public bool Opened => Id % 2 == 1;

            public bool Accepted { get; set; }

            /// <summary>Whether its member has sent all its data.</summary>
            public bool Complete { get; set; }

            public bool Closed { get; set; }
        }
    }
}
