using System.Collections.Generic;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Hosting
{
    /// <summary>All that a member has only while it has one connection.</summary>
    internal sealed class HubChannel
    {
        private const int Window = 256 << 10;

        // This keeps the refusal of a flood from being a flood.
        private const double RefusalInterval = 1;

        private readonly Hub hub;
        private readonly CreditMeter meter;
        private (ulong Received, ulong Delivered) reported;
        private double refusedAt = double.NegativeInfinity;

        public HubChannel(Hub hub, HubMember member, HubConnection connection, JoinRequest join, ulong number)
        {
            (this.hub, Member, Connection, Id, Number) = (hub, member, connection, join.Channel, number);
            meter = CreditMeter.ForChannel(Window, member.Grant.Rate);
            Unreliable = new UnreliableForwarder(hub, this);
            Out = connection.Link.Outbox.OpenChannel(Id);
            Out.Reliable = member.Mailbox;
            Out.Credit.Grant(join.Window);
        }

        public static CulvertException MayNotSend => new(Reasons.NotPermitted, "this member's admission says \"send\": false: ask the game server");

        public HubMember Member { get; }

        public HubConnection Connection { get; }

        /// <summary>The client's number for it.</summary>
        public ulong Id { get; }

        /// <summary>The member number.</summary>
        public ulong Number { get; }

        public SendChannel Out { get; }

        public UnreliableForwarder Unreliable { get; }

        public HashSet<string> Blocked { get; } = new();

        public bool IsOpen { get; private set; } = true;

        public FrameWriter Begin(FrameType type) => Connection.Begin(type).Number(Id);

        public void WriteJoined() => Begin(FrameType.Joined).Number(Number).Number((ulong)Member.Grant.Permissions).Number((ulong)meter.Window).Text(Member.Grant.Secret)
            .Number(Member.Membership).Number(Member.Id).Number(Member.Reliable.Received).Number((ulong)Member.Reliable.BytesOfNext).Number((ulong)(Hub.Hold * 1000)).End();

        /// <summary>Takes a Credit, an Ack or a Block, whose channel has been read.</summary>
        public void Handle(FrameType type, FrameReader reader)
        {
            switch (type)
            {
                case FrameType.Credit:
                    Out.Credit.Grant(reader.Number());
                    break;
                case FrameType.Ack:
                    Member.Mailbox.Acknowledge(reader.Number());
                    break;
                default:
                    OnBlock(reader.Flag(), reader.Name());
                    break;
            }
        }

        public void OnData(in DataFrame data)
        {
            if (data.Header.Delivery == Delivery.Reliable)
            {
                meter.Charge(data.Cost);
                Member.Reliable.OnPart(data);
            }
            else
            {
                Unreliable.OnData(data);
            }
        }

        /// <summary>Counts a message that the member should not have sent, and now and then tells it.</summary>
        public void Refuse(string reason, int size)
        {
            if (hub.Loop.Now >= refusedAt + RefusalInterval)
            {
                refusedAt = hub.Loop.Now;
                Begin(FrameType.Refused).Cause(reason switch
                {
                    Reasons.TooLarge => new(reason, $"an unreliable or sequenced message is at most {Frame.MaxUnreliable} bytes, or {Frame.MaxPacketPayload} in one frame: split it"),
                    Reasons.RateLimited => new(reason, "this member is over its rate: send less, or raise its admission's bytesPerSecond"),
                    _ => MayNotSend,
                }).End();
            }
            Connection.Waste(size);
        }

        /// <summary>Sends the Ack and the credit that are owed, and returns when it is next due.</summary>
        public double Step(double now)
        {
            if ((Member.Reliable.Received, Member.Reliable.Delivered) is var counts && counts != reported)
            {
                reported = counts;
                Out.Acknowledge(now, reported.Received, reported.Delivered);
                hub.Loop.Changed();
            }
            return meter.Owes && !Member.Reliable.MustWait() ? meter.Repay(now, 0, Connection, Id) : Loop.Never;
        }

        /// <summary>The first cause stands.</summary>
        public void End(CulvertException cause)
        {
            if (!IsOpen)
            {
                return;
            }
            IsOpen = false;
            Begin(FrameType.Ended).Cause(cause).End();
            Connection.Link.Outbox.CloseChannel(Out);
            Connection.Streams.CloseAll();
            meter.Settle();
            Unreliable.Clear();
            hub.Members.ForEach(other => other.Channel.Unreliable.Forget(this));
        }

        private void OnBlock(bool blocked, string player)
        {
            if (!blocked)
            {
                Blocked.Remove(player);
            }
            else if (Blocked.Add(player))
            {
                _ = Blocked.Count <= Frame.MaxBlocked ? 0 : throw CulvertException.Protocol($"a member may block at most {Frame.MaxBlocked} players");
                Connection.Streams.RefuseFrom(player);
            }
        }
    }
}
