using System;
using System.Collections.Generic;
using System.Linq;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Client
{
    /// <summary>One join of a pipe on one connection. A pipe opens a new channel each time it reconnects.</summary>
    internal sealed class Channel
    {
        private readonly Membership membership;
        private readonly bool renewed;
        private readonly Dictionary<ulong, Peer> byNumber = new(), byId = new();
        private ulong ownId, newest; // the highest member number introduced

        /// <summary>Renewed says that its Join goes on with a grant that the pipe had before.</summary>
        public Channel(Membership membership, Connection connection, ulong id, bool renewed)
        {
            (this.membership, Connection, Id, this.renewed) = (membership, connection, id, renewed);
            Out = connection.Link.Outbox.OpenChannel(id);
            Receiver = new Receiver(membership, this);
            Unreliable = new UnreliableSender(this);
        }

        public Connection Connection { get; }

        public ulong Id { get; }

        public SendChannel Out { get; }

        public Receiver Receiver { get; }

        public UnreliableSender Unreliable { get; }

        public bool Joined { get; private set; }

        /// <summary>Whether the pipe's traffic flows through it.</summary>
        public bool IsLive => membership.Channel == this;

        /// <summary>Whether the relay keeps its membership.</summary>
        public bool Resumes { get; private set; }

        /// <summary>How long a member may be away.</summary>
        public double Hold { get; private set; }

        public string RenewalSecret { get; private set; } = "";

        /// <summary>Whether the relay has said that the match is about to move.</summary>
        public bool Moving { get; set; }

        /// <summary>Why it has ended, if it has.</summary>
        public CulvertException? Cause { get; private set; }

        /// <summary>Finds a member that has a connection.</summary>
        public Peer? ByNumber(ulong number) => byNumber.TryGetValue(number, out var peer) ? peer : null;

        /// <summary>Whether a number may yet be introduced. A listed member hears of earlier members late.</summary>
        public bool MayIntroduce(ulong number) => number > newest || Connection.Can(Capabilities.Roles);

        public Peer? ById(ulong id) => byId.TryGetValue(id, out var peer) ? peer : null;

        public bool IsConnected(Peer peer) => ByNumber(peer.Number) == peer;

        public FrameWriter Begin(FrameType type) => Connection.Begin(type).Number(Id);

        public void SendBlock(string player, bool blocked) => Begin(FrameType.Block).Flags(blocked).Text(player).End();

        /// <summary>The first cause stands.</summary>
        public void End(CulvertException cause)
        {
            if (Cause != null)
            {
                return;
            }
            Cause = cause;
            if (IsLive)
            {
                membership.Channel = null;
                membership.Reliable.Detach(cause);
            }
            Connection.Link.Outbox.CloseChannel(Out);
            Connection.Streams.Of(this).ForEach(stream => stream.Fail(cause));
            Connection.Loop.Changed();
        }

        /// <summary>Takes a frame whose channel has been read.</summary>
        public void Handle(FrameType type, FrameReader reader)
        {
            switch (type)
            {
                case FrameType.Joined:
                    OnJoined(reader);
                    break;
                case FrameType.Ended:
                    End(reader.Cause());
                    break;
                case FrameType.MemberJoined:
                    OnMemberJoined(new Peer(reader));
                    break;
                case FrameType.MemberLeft:
                    OnMemberLeft(reader.Number(), new CulvertException(reader.Reason()) { Remote = true });
                    break;
                case FrameType.MemberAway:
                    OnMemberAway(reader.Number(), new CulvertException(reader.Reason()) { Remote = true });
                    break;
                case FrameType.Permitted:
                    OnPermitted(reader.Number(), reader.Permissions());
                    break;
                case FrameType.Credit:
                    Out.Credit.Grant(reader.Number());
                    break;
                case FrameType.Refused:
                    membership.Announce(EventKind.Refused, error: reader.Cause());
                    break;
                case FrameType.Ack:
                    membership.Reliable.OnAck(IsLive ? reader.Number() : throw CulvertException.Protocol("an Ack came before Joined"), reader.Number());
                    break;
                case FrameType.Moving:
                    Moving = true;
                    break;
                case FrameType.StreamOpen:
                    OnStreamOpen(reader.Number(), ByNumber(reader.Number()), reader.Name());
                    break;
            }
        }

        private void OnJoined(FrameReader reader)
        {
            ownId = Joined ? throw CulvertException.Protocol($"channel {Id} was joined twice") : reader.Number();
            var permissions = reader.Permissions();
            Out.Credit.Grant(reader.Number());
            RenewalSecret = reader.Text();
            ulong id = reader.HasMore ? reader.Number() : 0, received = 0, bytesOfNext = 0;
            if (id != 0)
            {
                (ownId, received, bytesOfNext, Hold) = (reader.Number(), reader.Number(), reader.Number(), reader.Number() / 1000.0);
            }
            (membership.Role, membership.Metadata) = reader.HasMore ? ((Role)(reader.Number() & 3), reader.Text()) : (Role.None, "");
            Resumes = id != 0 && Connection.Can(Capabilities.Resumption);

            bool same = Resumes && id == membership.Id;
            if (same)
            {
                membership.Reliable.Resume(received, bytesOfNext);
            }
            else
            {
                membership.Restart(Resumes ? id : 0, renewed);
            }
            Joined = true;
            membership.Attach(this, permissions);
            var roster = byId.Values.OrderBy(peer => peer.Number).ToList();
            membership.Roster.Adopt(roster, same);
            membership.Reliable.Attach(this, roster);
            Receiver.RetryEarly();
        }

        private void OnMemberJoined(Peer peer)
        {
            Peer? old = membership.Roster.Find(peer.Player), before = ById(peer.Id);
            if ((!peer.Away && (!MayIntroduce(peer.Number) || (ByNumber(peer.Number) ?? before) != before)) || (before != null && before.Player != peer.Player) || (IsLive && old is { Id: not 0 } && old != before))
            {
                throw CulvertException.Protocol($"member {peer.Number} was introduced twice, or out of order");
            }
            if (before == null && byId.Count == Roster.MaxSize)
            {
                throw CulvertException.Protocol($"a roster has over {Roster.MaxSize} members");
            }
            Disconnect(before);
            byId[peer.Id] = peer;
            if (!peer.Away)
            {
                (byNumber[peer.Number], newest) = (peer, Math.Max(newest, peer.Number));
            }
            if (IsLive)
            {
                membership.Roster.Meet(peer);
                membership.Reliable.Sync(new[] { peer });
                Receiver.RetryEarly();
            }
        }

        private void OnMemberAway(ulong id, CulvertException cause)
        {
            if (ById(id) is { Away: false } peer)
            {
                Disconnect(peer);
                peer.Away = true;
                if (IsLive)
                {
                    membership.Announce(EventKind.Away, peer.Player, cause);
                }
            }
        }

        private void OnMemberLeft(ulong id, CulvertException cause)
        {
            if (byId.Remove(id, out var peer))
            {
                Disconnect(peer);
                if (IsLive)
                {
                    membership.Roster.Dismiss(peer, cause);
                }
            }
        }

        private void OnPermitted(ulong id, Permissions permissions)
        {
            if (ById(id) is { } peer)
            {
                peer.Permissions = permissions;
                if (IsLive)
                {
                    membership.Roster.NoteFilters(peer);
                    membership.Announce(EventKind.Permissions, peer.Player);
                }
            }
            else if (id == ownId && IsLive)
            {
                membership.Permissions = permissions;
                membership.Roster.NoteAllFilters();
                membership.Announce(EventKind.Permissions, membership.Player);
            }
        }

        private void OnStreamOpen(ulong id, Peer? from, string label)
        {
            bool wanted = from != null && IsLive && !membership.Blocked.Contains(from.Player) && membership.Inbox.TakesOffers;
            if (wanted && Connection.Streams.Admit(this, id, from!.Player, label) is { } stream)
            {
                membership.Deliver(new Arrival { Kind = EventKind.Stream, From = from.Player, Stream = new PipeStream(stream) });
            }
            else
            {
                Connection.Begin(FrameType.StreamClose).Number(id).Cause(new CulvertException(Reasons.Refused, "that member takes no more streams")).End();
            }
        }

        private void Disconnect(Peer? peer)
        {
            if (peer != null && IsConnected(peer))
            {
                byNumber.Remove(peer.Number);
                peer.Large.Clear();
            }
        }
    }
}
