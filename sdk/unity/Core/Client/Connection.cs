using System;
using System.Collections.Generic;
using System.Linq;
using Culvert.Engine;
using Culvert.Net;
using Culvert.Wire;

namespace Culvert.Client
{
    /// <summary>One pooled connection, from its dial on. Frames queue in its outbox while it dials.</summary>
    internal sealed class Connection : IEndpoint
    {
        private readonly INetwork network;
        private readonly Ticket ticket;
        private readonly Action unpool;
        private readonly Capabilities offered;
        private readonly Dictionary<ulong, Channel> channels = new();
        private Capabilities shared;
        private ulong lastChannel;
        private int users;
        private bool keyed;

        public Connection(ConnectionPool pool, Ticket ticket, Func<Link, ITransport> dial, Action unpool)
        {
            (network, this.ticket, this.unpool) = (pool.Network, ticket, unpool);
            offered = Capabilities.Streams | Capabilities.LargeMessages | Capabilities.Counted | Capabilities.Resumption | Capabilities.Roles
                | Capabilities.Sharing | (pool.Config.SealedDatagrams ? Capabilities.Sealed : 0);
            Link = new Link(Loop, this, serving: false, dial);
            Streams = new StreamTable(this);
            Begin(FrameType.Hello).Number(Frame.Version).Number(Frame.Version).Number((ulong)offered).End();
        }

        public Loop Loop => network.Loop;

        public Link Link { get; }

        public StreamTable Streams { get; }

        public Drops Drops => Link.Outbox.Drops;

        public bool Welcomed { get; private set; }

        /// <summary>Whether both ends have a capability.</summary>
        public bool Can(Capabilities capability) => (shared & capability) != 0;

        /// <summary>Starts a control frame.</summary>
        public FrameWriter Begin(FrameType type)
        {
            Loop.Changed();
            return Link.Outbox.Control.Begin(type);
        }

        public void Retain() => users++;

        public void Release()
        {
            if (--users == 0)
            {
                Link.Close(new CulvertException(Reasons.Left));
            }
        }

        public Channel OpenChannel(Membership membership, bool renewed) => channels[++lastChannel] = new Channel(membership, this, lastChannel, renewed);

        /// <summary>Forgets a channel that has ended. Away asks the relay to keep the membership.</summary>
        public void CloseChannel(Channel channel, bool away)
        {
            channels.Remove(channel.Id);
            var leave = Begin(FrameType.Leave).Number(channel.Id); // a relay ignores it if it has ended the channel itself
            (away ? leave.Flags(true) : leave).End();
        }

        public LinkStats Stats() => new()
        {
            Transport = Link.Transport.Name,
            Sealed = Link.Path is { IsUp: true },
            RoundTrip = new TimeSpan((long)(Link.Measured.RoundTrip * TimeSpan.TicksPerSecond)),
            QueueDelay = new TimeSpan((long)(Link.Measured.Queue * TimeSpan.TicksPerSecond)),
            Loss = Link.Measured.Loss,
            Drops = Drops.ByName(),
        };

        public void Handle(FrameType type, ReadOnlySpan<byte> body)
        {
            var reader = new FrameReader(body);
            switch (type)
            {
                case var _ when !Welcomed:
                    OnWelcome(type, reader);
                    break;
                case FrameType.PathKeys:
                    OnPathKeys(body);
                    break;
                case >= FrameType.StreamAccept and <= FrameType.StreamClose:
                    Streams.Handle(type, reader);
                    break;
                case FrameType.Joined or (>= FrameType.Ended and <= FrameType.Credit) or (>= FrameType.Refused and <= FrameType.Moving) or FrameType.StreamOpen:
                    Find(reader.Number())?.Handle(type, reader);
                    break;
                case var _ when Frame.IsKnown(type):
                    throw CulvertException.Protocol($"a relay may not send {type} here");
            }
        }

        public void HandleData(in DataFrame data)
        {
            if (Find(data.Channel) is { } channel)
            {
                channel.Receiver.OnData(data);
            }
            else
            {
                Drops.Add(Drop.PipeClosed);
            }
        }

        public void Closing(CulvertException cause)
        {
            unpool();
            foreach (var channel in channels.Values.ToList())
            {
                channel.End(cause);
            }
        }

        private Channel? Find(ulong id) => channels.TryGetValue(id, out var channel) && channel.Cause == null ? channel : null;

        private void OnWelcome(FrameType type, FrameReader reader)
        {
            ulong version = type == FrameType.Welcome ? reader.Number() : throw CulvertException.Protocol($"the first frame must be Welcome, not {type}");
            shared = (Capabilities)reader.Number() & offered;
            Welcomed = version == Frame.Version
                ? true
                : throw new CulvertException(Reasons.UnsupportedVersion, $"the relay chose version {version}: upgrade the SDK");
        }

        private void OnPathKeys(ReadOnlySpan<byte> keys)
        {
            keyed = !keyed && Can(Capabilities.Sealed) ? true : throw CulvertException.Protocol("PathKeys came twice, or without the capability");
            if (network.DatagramsFor(ticket, Link.Transport) is { } open)
            {
                Link.Path = new SealedPath(Loop, Link, keys, open);
            }
        }
    }
}
