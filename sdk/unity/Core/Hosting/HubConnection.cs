using System;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Hosting
{
    /// <summary>The hub's end of one connection. The hub has one pipe, so a connection has one channel at a time.</summary>
    internal sealed class HubConnection : IEndpoint, IStateMachine
    {
        private const Capabilities Offered = Capabilities.Streams | Capabilities.LargeMessages | Capabilities.Counted | Capabilities.Resumption;

        // How long a connection may hold no pipe, and how long a token may be ahead of its admission.
        private const double JoinTimeout = 5, Patience = 3;

        // Refusing a frame costs nearly as much as forwarding it, and only closing the connection ends that cost. The allowance is far
        // beyond a game that misjudges its rate. A stranger's is smaller, since anyone can make another connection.
        private const int WasteRate = 2 << 20, WasteBurst = 4 << 20, LeastWaste = 512, StrangerFactor = 256, WasteBan = 10;

        private readonly Hub hub;
        private readonly TokenBucket waste;
        private Capabilities shared;
        private ulong lastChannel;
        private HubChannel? channel; // the last that joined, even if it has ended
        private JoinRequest? waiting;
        private double refuseAt, closeAt = Loop.Never;

        public HubConnection(Hub hub, ulong serial, string? source, Func<Link, ITransport> connect)
        {
            (this.hub, Serial, Source, waste) = (hub, serial, source, new TokenBucket(hub.Loop, WasteRate, WasteBurst));
            Link = new Link(hub.Loop, this, serving: true, connect);
            Streams = new HubStreams(hub, this);
        }

        /// <summary>It rises with each connection accepted.</summary>
        public ulong Serial { get; }

        /// <summary>The network that it came from, or null for the owner's own.</summary>
        public string? Source { get; }

        public Link Link { get; }

        public HubStreams Streams { get; }

        public bool HoldsPipe => channel is { IsOpen: true };

        public bool Finished => Link.Cause != null;

        public bool Can(Capabilities capability) => (shared & capability) != 0;

        /// <summary>Starts a control frame.</summary>
        public FrameWriter Begin(FrameType type)
        {
            hub.Loop.Changed();
            return Link.Outbox.Control.Begin(type);
        }

        public void Handle(FrameType type, ReadOnlySpan<byte> body)
        {
            var reader = new FrameReader(body);
            switch (type)
            {
                case var _ when shared == Capabilities.None:
                    OnHello(type, reader);
                    break;
                case FrameType.Join:
                    OnJoin(new JoinRequest(reader));
                    Waste(body.Length);
                    break;
                case FrameType.Leave:
                    OnLeave(reader.Number(), reader.HasMore && reader.Flag());
                    break;
                case FrameType.Credit or FrameType.Ack or FrameType.Block:
                    Find(reader.Number())?.Handle(type, reader);
                    break;
                case FrameType.StreamOpen when channel != null:
                    Streams.Open(Find(reader.Number()), reader.Number(), reader.Number(), reader.Name());
                    break;
                case >= FrameType.StreamAccept and <= FrameType.StreamClose:
                    Streams.Handle(type, reader);
                    break;
                case var _ when type is FrameType.Moving or FrameType.Signal || !Frame.IsKnown(type):
                    Waste(body.Length);
                    break;
                default:
                    throw CulvertException.Protocol($"a client may not send {type} here");
            }
        }

        public void HandleData(in DataFrame data)
        {
            if (Find(data.Channel) is { } open)
            {
                open.OnData(data);
                return;
            }
            Link.Outbox.Drops.Add(Drop.PipeClosed); // the client may not have heard yet that it lost the pipe
            Waste(data.Payload.Length);
        }

        /// <summary>Counts a frame that did no good, and closes the connection after too many.</summary>
        public void Waste(int size)
        {
            if (waste.TryTake(Math.Max(size, LeastWaste) * (channel == null ? StrangerFactor : 1)))
            {
                return;
            }
            if (channel != null)
            {
                channel.Member.Grant.BannedUntil = hub.Loop.Now + WasteBan;
            }
            throw Grant.Later(Reasons.RateLimited, "far too much was sent that was refused, or for no pipe: wait, then send less", WasteBan);
        }

        public void Closing(CulvertException cause)
        {
            if (channel is not { IsOpen: true })
            {
                return;
            }
            if (cause.Reason is Reasons.ConnectionLost or Reasons.Timeout or Reasons.Shutdown or Reasons.LimitReached or Reasons.SlowReceiver)
            {
                hub.Suspend(channel.Member, cause);
            }
            else
            {
                // A member must not pass its word off as the owner's.
                hub.Remove(channel.Member, cause.Remote && cause.Reason != Reasons.Protocol ? new CulvertException(Reasons.Left) : cause);
            }
        }

        public double Step(double now)
        {
            if (Finished || !Link.Transport.IsOpen)
            {
                return Loop.Never;
            }
            TryJoin();
            closeAt = HoldsPipe ? Loop.Never : Math.Min(closeAt, now + JoinTimeout);
            if (now >= closeAt)
            {
                Link.Close(CulvertException.Passing("join_timeout", $"no pipe was joined within {JoinTimeout} s: send Join right after Hello"));
            }
            return Math.Min(Math.Min(closeAt, waiting == null ? Loop.Never : refuseAt), Streams.Step());
        }

        private HubChannel? Find(ulong id) => HoldsPipe && channel!.Id == id ? channel : null;

        private void OnHello(FrameType type, FrameReader reader)
        {
            ulong lowest = type == FrameType.Hello ? reader.Number() : throw CulvertException.Protocol($"the first frame must be Hello, not {type}");
            ulong highest = reader.Number();
            var both = (Capabilities)reader.Number() & Offered;
            if (lowest > Frame.Version || highest < Frame.Version || (both & Capabilities.Resumption) == 0)
            {
                throw new CulvertException(Reasons.UnsupportedVersion, $"this owner speaks version {Frame.Version}, with resumption: upgrade the older SDK");
            }
            shared = both;
            Begin(FrameType.Welcome).Number(Frame.Version).Number((ulong)shared).End();
        }

        private void OnJoin(JoinRequest join)
        {
            if (join.Channel <= lastChannel || join.Window < Frame.MinWindow)
            {
                throw CulvertException.Protocol($"Join's channel must be above {lastChannel}, and its window at least {Frame.MinWindow}");
            }
            refuseAt = hub.Loop.Now; // only one join waits
            TryJoin();
            (lastChannel, waiting, refuseAt) = (join.Channel, join, hub.Loop.Now + Patience);
            TryJoin();
        }

        private void TryJoin()
        {
            if (waiting is not { } join || (hub.Guests.Find(join.TokenHash) is var grant && grant == null && hub.Loop.Now < refuseAt))
            {
                return;
            }
            waiting = null;
            var refusal = grant == null ? new(Reasons.TokenInvalid, "the owner does not know the token: the game server must give it to the owner too")
                : channel != null && channel.Member.Player != grant.Player ? new(Reasons.WrongPlayer, "this connection belongs to another player: open a new one")
                : grant.Refusal(join) ?? hub.Refusal(this, grant, join);
            if (refusal == null)
            {
                channel = hub.Admit(this, grant!, join);
            }
            else
            {
                Begin(FrameType.Ended).Number(join.Channel).Cause(refusal).End();
            }
        }

        private void OnLeave(ulong id, bool away)
        {
            waiting = waiting?.Channel == id ? null : waiting;

            // A channel that the hub has ended can still give up the membership that is held for it.
            if (channel?.Id != id || channel.Member.Channel != channel || channel.Member.HasLeft)
            {
                return;
            }
            if (!away)
            {
                hub.Remove(channel.Member, new CulvertException(channel.Member.Absence ?? Reasons.Left));
            }
            else if (channel.IsOpen)
            {
                hub.Suspend(channel.Member, CulvertException.Passing(Reasons.ConnectionLost, "this member has gone away"));
            }
        }
    }
}
