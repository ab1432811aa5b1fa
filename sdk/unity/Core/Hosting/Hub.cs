using System;
using System.Collections.Generic;
using System.Linq;
using Culvert.Client;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Hosting
{
    /// <summary>An owner's one pipe: who is a member, and who is connected. It has no sockets, and the loop's lock guards it.</summary>
    internal sealed class Hub
    {
        public const int MaxMembers = 128;

        /// <summary>How long a member that has lost its connection keeps its place and its messages.</summary>
        public const double Hold = 30;

        /// <summary>These bound the connections that hold no pipe, handshakes included.</summary>
        public const int MaxNewcomers = 64, MaxNewcomersFromOne = 16;

        private readonly List<HubConnection> connections = new();
        private readonly Dictionary<ulong, HubMember> byId = new();
        private readonly Dictionary<ulong, HubChannel> byNumber = new();
        private ulong lastNumber, lastSerial;

        public Hub(Loop loop) => (Loop, Guests) = (loop, new GuestList(loop));

        /// <summary>Raised once, under the lock.</summary>
        public event Action? Ending;

        public Loop Loop { get; }

        public GuestList Guests { get; }

        /// <summary>They are in the order of their numbers.</summary>
        public List<HubMember> Members { get; } = new();

        /// <summary>The cost of the reliable messages that some member has yet to acknowledge.</summary>
        public long QueuedBytes { get; set; }

        /// <summary>How many ends of streams are open.</summary>
        public int StreamEnds { get; set; }

        public bool Ended { get; private set; }

        private static CulvertException Replaced => new(Reasons.Replaced, "the player has joined this pipe again, and only the newer join stays");

        /// <summary>Applies the rules that depend on time, until the owner's own membership closes.</summary>
        public IEnumerable<double> Run(Membership own)
        {
            while (own.Error == null)
            {
                double next = Loop.Never;
                for (int i = Members.Count - 1; i >= 0; i--)
                {
                    next = Math.Min(next, Members[i].Step(Loop.Now)); // which may remove that member, and no other
                }
                yield return next;
            }
            Ended = true;
            var cause = new CulvertException(Reasons.MatchEnded, "the owner has closed the pipe");
            Members.ForEach(member => member.Channel.End(cause));
            Members.ForEach(member => member.Retire(cause.Reason));
            Members.Clear();

            // The owner's own is closed from its other end. If both ends closed, each would wait for the other to hang up.
            connections.FindAll(connection => connection.Source != null).ForEach(connection => connection.Link.Close(cause));
            Ending?.Invoke();
        }

        public bool HasRoomFor(string source)
        {
            var newcomers = connections.FindAll(connection => !connection.Link.Finished && !connection.HoldsPipe);
            return newcomers.Count < MaxNewcomers && newcomers.Count(connection => connection.Source == source) < MaxNewcomersFromOne;
        }

        public Link Accept(string? source, Func<Link, ITransport> connect)
        {
            var connection = new HubConnection(this, ++lastSerial, source, connect);
            connections.RemoveAll(old => old.Link.Finished);
            connections.Add(connection);
            Loop.Add(connection);
            return connection.Link;
        }

        /// <summary>Why a join with a good token cannot get in, if it cannot.</summary>
        public CulvertException? Refusal(HubConnection connection, Grant grant, JoinRequest join)
        {
            var old = Find(grant.Player);
            ulong? received = old?.ResumePoint(grant, join);

            // A join that a client gave up on can arrive after its retry, and a client that was replaced while offline comes back not
            // knowing it. Neither may undo the newer join.
            bool overtaken = old != null && (old.Grant == grant
                ? old.Channel.IsOpen && old.Channel.Connection.Serial > connection.Serial
                : old.Grant.Id > grant.Id && join.Resuming);
            return join.OnlyIfHeld && received == null ? CulvertException.Passing(Reasons.TokenExpired, "the owner no longer holds that membership: join afresh")
                : old == null && Members.Count >= MaxMembers && connection.Source != null
                    ? new(Reasons.LimitReached, $"this owner's pipe holds at most {MaxMembers} members: use a relay")
                : overtaken ? Replaced
                : received != null && !old!.Mailbox.Expects(received.Value) ? CulvertException.Protocol($"Join claims {received} messages, which is more than were sent or fewer than before")
                : null;
        }

        public HubChannel Admit(HubConnection connection, Grant grant, JoinRequest join)
        {
            grant.Spend(join);
            var member = Find(grant.Player);
            if (member?.ResumePoint(grant, join) is ulong received)
            {
                if (member.Channel.IsOpen)
                {
                    Suspend(member, CulvertException.Passing(Reasons.ConnectionLost, "the membership has been resumed on another channel"));
                }
                Members.Remove(member);
                member.Resume(connection, join, ++lastNumber, received);
            }
            else
            {
                member = Begin(connection, grant, join, member);
            }
            foreach (var other in Members)
            {
                other.Introduce(member);
                member.Introduce(other);
            }
            Members.Add(member);
            (byId[member.Id], byNumber[member.Channel.Number]) = (member, member.Channel);
            member.Channel.WriteJoined();
            return member.Channel;
        }

        public void Kick(string player)
        {
            Guests.Void(player);
            if (Find(player) is { } member)
            {
                Remove(member, Grant.KickedOut);
            }
        }

        /// <summary>Takes a member off its connection, and keeps its place for the hold.</summary>
        public void Suspend(HubMember member, CulvertException cause)
        {
            byNumber.Remove(member.Channel.Number);
            member.GoAway(cause);
            foreach (var other in Members.Where(other => other.Channel.IsOpen))
            {
                other.Channel.Begin(FrameType.MemberAway).Number(member.Id).Text(cause.Reason).End();
            }
        }

        /// <summary>Ends a membership. What the member has sent stays queued for the others, who hear the reason after it.</summary>
        public void Remove(HubMember member, CulvertException cause, string? reason = null)
        {
            Members.Remove(member);
            byId.Remove(member.Id);
            byNumber.Remove(member.Channel.Number);
            member.Channel.End(cause);
            member.Retire(reason ?? cause.Reason);
            foreach (var other in Members)
            {
                other.Unsynced.Remove(member);
                other.Mailbox.NoteDeparture(member);
            }
            Loop.Changed();
        }

        public HubMember? ById(ulong id) => byId.GetValueOrDefault(id);

        /// <summary>Finds the channel with a member number, if it is open.</summary>
        public HubChannel? ByNumber(ulong number) => byNumber.GetValueOrDefault(number);

        private HubMember? Find(string player) => Members.Find(member => member.Player == player);

        private HubMember Begin(HubConnection connection, Grant grant, JoinRequest join, HubMember? old)
        {
            bool returns = join.Membership != 0;
            if (old != null)
            {
                Remove(old, Replaced, old.Grant == grant ? Reasons.ConnectionLost : Reasons.Replaced); // the others must remember the same grant
            }
            var member = new HubMember(this, grant, connection, join, ++lastNumber);
            foreach (var other in Members)
            {
                // The player's earlier leave must be heard before this join, even at the cost of its backlog. Only a member with the same
                // grant can send that again, and one with a new grant cannot send what its last connection lost either.
                var cut = other.Mailbox.Forget(member.Player);
                if ((cut != null && !(returns && cut.Grant == grant)) || (returns && old != null && old.Grant != grant))
                {
                    other.Mailbox.ReportLoss(member.Player);
                }
                if (returns)
                {
                    (member.Unsynced[other], other.Unsynced[member]) = (member.Broadcasts, other.Broadcasts);
                }
            }
            return member;
        }
    }
}
