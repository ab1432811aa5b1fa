using System;
using System.Collections.Generic;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Client
{
    [Flags]
    internal enum Role
    {
        None = 0,
        Director = 1,
        Hidden = 2,
    }

    /// <summary>All of a pipe that outlasts a channel. The loop's lock guards it.</summary>
    internal sealed class Membership
    {
        private bool reportsGaps; // it has been on a relay that resumes; until then, every rejoin may hide a loss

        public Membership(Loop loop, Ticket ticket)
        {
            (Loop, Name, Player) = (loop, ticket.Pipe, ticket.Player);
            (Roster, Reliable) = (new Roster(this), new ReliableSender(this));
        }

        public Loop Loop { get; }

        public string Name { get; }

        public string Player { get; }

        public Roster Roster { get; }

        public ReliableSender Reliable { get; }

        public Inbox Inbox { get; } = new();

        public HashSet<string> Blocked { get; } = new();

        /// <summary>It is null while the pipe reconnects.</summary>
        public Channel? Channel { get; set; }

        public Permissions Permissions { get; set; }

        public Role Role { get; set; }

        public string Metadata { get; set; } = "";

        public HearingTable Hearing { get; } = new();

        /// <summary>The relay's number for it, which is 0 on a relay that cannot resume.</summary>
        public ulong Id { get; private set; }

        /// <summary>How many reliable messages have come under that number.</summary>
        public ulong Received { get; set; }

        /// <summary>Whether it has ever joined.</summary>
        public bool Established { get; private set; }

        /// <summary>Whether nothing more may be sent.</summary>
        public bool Leaving { get; set; }

        /// <summary>Whether the relay is to be told so.</summary>
        public bool LeaveIsDue { get; set; }

        public double UnreliableSentAt { get; private set; } = double.NegativeInfinity;

        /// <summary>Why it has closed for good, if it has.</summary>
        public CulvertException? Error { get; private set; }

        public bool CanSend => Error == null && !Leaving && (Permissions & Permissions.Send) != 0;

        public static CulvertException Left() => new(Reasons.Left, "this member has left the pipe");

        public void CheckCanSend()
        {
            if (!CanSend)
            {
                throw Error?.Copy() ?? (Leaving ? Left() : new(Reasons.NotPermitted, "this member is muted, or its ticket says \"send\": false: ask the game server"));
            }
        }

        /// <summary>Queues a message, unless it is reliable and has to wait. With no list, it is a broadcast.</summary>
        public bool TrySend(ReadOnlySpan<byte> data, Delivery delivery, IReadOnlyList<string>? to, int level = 0)
        {
            int limit = delivery == Delivery.Reliable ? Frame.MaxReliable : Frame.MaxUnreliable;
            if (data.Length > limit)
            {
                throw new CulvertException(Reasons.TooLarge, $"the message is {data.Length} bytes, and {delivery} messages are at most {limit}: split it, or use a stream");
            }
            CheckCanSend();
            if (delivery != Delivery.Reliable)
            {
                UnreliableSentAt = Loop.Now;
                Channel?.Unreliable.Send(Loop.Now, data, delivery, to == null ? null : Roster.Named(to, Channel), level);
                return true;
            }
            bool hasRoom = Reliable.HasRoom;
            if (hasRoom)
            {
                Reliable.Send(data, to);
            }
            return hasRoom;
        }

        public void SetBlocked(string player, bool blocked)
        {
            if (Error != null || (blocked && Blocked.Count == Frame.MaxBlocked && !Blocked.Contains(player)))
            {
                throw Error?.Copy() ?? new(Reasons.LimitReached, $"at most {Frame.MaxBlocked} players can be blocked: unblock one first");
            }
            if (blocked ? Blocked.Add(player) : Blocked.Remove(player))
            {
                Roster.NoteAllFilters();
                Channel?.SendBlock(player, blocked);
            }
        }

        /// <summary>Takes a new number from a relay, under which nothing has been sent or received.</summary>
        public void Restart(ulong id, bool sameGrant)
        {
            (Id, Received) = (id, 0);
            reportsGaps |= id != 0;
            Reliable.Restart(id != 0, sameGrant);
            if (!sameGrant)
            {
                Roster.ForgetGrants();
            }
        }

        public void Attach(Channel channel, Permissions permissions)
        {
            (Channel, Permissions) = (channel, permissions);
            if (Established)
            {
                Announce(EventKind.Rejoined);
            }
            Established = true;
            Hearing.SendAllAgain();
            foreach (string player in Blocked)
            {
                channel.SendBlock(player, true);
            }
        }

        public void Announce(EventKind kind, string from = "", CulvertException? error = null) => Deliver(new Arrival { Kind = kind, From = from, Error = error });

        public void Deliver(in Arrival arrival) => Inbox.Push(arrival);

        public void ReportGap(string sender, string why)
        {
            if (reportsGaps && !Blocked.Contains(sender))
            {
                Announce(EventKind.Gap, sender, new CulvertException(Reasons.MessagesLost, why));
            }
        }

        /// <summary>Closes it for good, once its last channel has ended.</summary>
        public void Finish(CulvertException cause)
        {
            Error = cause.Reason == Reasons.Left ? Left() : cause;
            Roster.Clear();
            Announce(EventKind.Closed, error: Error);
        }
    }
}
