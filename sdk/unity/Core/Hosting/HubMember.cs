using System;
using System.Collections.Generic;
using System.Security.Cryptography;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Hosting
{
    /// <summary>A membership: what a player keeps in the hub from one connection to the next.</summary>
    internal sealed class HubMember
    {
        // Reliable data must be taken at the first rate. A member that makes others wait must take it at the second.
        private const int DrainRate = 4 << 10, DrainPeriod = 10, PacingRate = 128 << 10, PacingPeriod = 2;

        private readonly Hub hub;
        private readonly ulong cameFrom, firstBroadcasts;
        private double heldUntil;
        private Deadline draining, pacing, acknowledging;

        public HubMember(Hub hub, Grant grant, HubConnection connection, JoinRequest join, ulong number)
        {
            (this.hub, Grant, Id, cameFrom, firstBroadcasts) = (hub, grant, number, join.Membership, join.Broadcasts);
            byte[] random = new byte[8];
            RandomNumberGenerator.Fill(random);
            Membership = (BitConverter.ToUInt64(random, 0) & Frame.MaxNumber) | 1;
            AsSender = new FrameWriter().Number(Id).Span.ToArray();
            (Mailbox, Reliable) = (new Mailbox(hub, this), new ReliableForwarder(hub, this, join.Broadcasts));
            Channel = new HubChannel(hub, this, connection, join, number);
        }

        public Grant Grant { get; }

        public string Player => Grant.Player;

        /// <summary>Its first member number.</summary>
        public ulong Id { get; }

        /// <summary>The route of its reliable messages.</summary>
        public byte[] AsSender { get; }

        /// <summary>What its client knows it by. It is random, so that one from an owner's earlier run is not taken for it.</summary>
        public ulong Membership { get; }

        /// <summary>Its latest channel, which has ended if it is away.</summary>
        public HubChannel Channel { get; private set; }

        public Mailbox Mailbox { get; }

        public ReliableForwarder Reliable { get; }

        public ulong Broadcasts => Reliable.Broadcasts;

        /// <summary>Those whom it owes a Sync, each with its last broadcast when they met. They get no broadcast from it until then.</summary>
        public Dictionary<HubMember, ulong> Unsynced { get; } = new();

        /// <summary>Why it is away or has left, or null while it is connected.</summary>
        public string? Absence { get; private set; }

        public bool HasLeft { get; private set; }

        public bool TakesFrom(HubMember sender) => sender != this && Grant.May(Permissions.Receive) && !Channel.Blocked.Contains(sender.Player);

        /// <summary>How many of its messages a joining client has, or null if the join does not resume it.</summary>
        public ulong? ResumePoint(Grant grant, JoinRequest join) => grant != Grant ? null
            : join.Membership == Membership ? join.Received
            : join.Membership == cameFrom && Reliable.Received == 0 && Mailbox.Expects(0) ? 0 // it missed the Joined of its first try
            : null;

        public void Resume(HubConnection connection, JoinRequest join, ulong number, ulong received)
        {
            (Channel, Absence) = (new HubChannel(hub, this, connection, join, number), null);
            draining = pacing = acknowledging = default;
            Mailbox.Resume(received);
        }

        public void GoAway(CulvertException cause)
        {
            Channel.End(cause);
            (Absence, heldUntil) = (cause.Reason, hub.Loop.Now + Hub.Hold);
        }

        public void Retire(string reason)
        {
            (Absence, HasLeft) = (reason, true);
            Unsynced.Clear();
            Reliable.DiscardUnfinished();
            Mailbox.Clear();
        }

        /// <summary>Tells this member of another, if it is connected.</summary>
        public void Introduce(HubMember other)
        {
            if (Channel.IsOpen)
            {
                bool sync = Unsynced.TryGetValue(other, out ulong met);
                Channel.Begin(FrameType.MemberJoined).Number(other.Channel.Number).Number((ulong)other.Grant.Permissions).Text(other.Player)
                    .Number(other.Id).Number(other.Grant.Id).Flags(other.Absence != null, sync)
                    .Number(other.Id < Id ? other.Broadcasts : other.firstBroadcasts).Number(sync ? met : Broadcasts).End();
            }
        }

        public double Step(double now)
        {
            bool delaysOthers = Mailbox.IsBehind && OthersWouldWait();
            double tooSlowAt = pacing.Update(now, delaysOthers, Mailbox.Taken, PacingRate * PacingPeriod, Channel.IsOpen ? PacingPeriod : 0);
            double stalledAt = Math.Min(
                draining.Update(now, !Mailbox.AllSent, Mailbox.Taken, DrainRate * DrainPeriod, DrainPeriod),
                acknowledging.Update(now, Mailbox.AwaitsAck, (long)Mailbox.Acknowledged, 1, Link.Timeout));
            if (now >= tooSlowAt)
            {
                hub.Remove(this, Grant.Later(Reasons.SlowReceiver, "this member was 4 MiB behind, and too slow for the others to wait: keep polling, and check the link", 1));
            }
            else if (Channel.IsOpen && now >= stalledAt)
            {
                hub.Suspend(this, CulvertException.Passing(Reasons.SlowReceiver,
                    $"under {DrainRate} bytes a second of reliable data were taken for {DrainPeriod} s, or none was acknowledged: keep polling, and check the link"));
            }
            else if (!Channel.IsOpen && now >= heldUntil)
            {
                hub.Remove(this, new CulvertException(Absence!));
            }
            return HasLeft ? Loop.Never : Channel.IsOpen ? Math.Min(Math.Min(tooSlowAt, stalledAt), Channel.Step(now)) : heldUntil;
        }

        // Pacing a sender costs someone else when two others are connected, and one of them keeps up.
        private bool OthersWouldWait()
        {
            var others = hub.Members.FindAll(other => other != this && other.Channel.IsOpen);
            return others.Count >= 2 && others.Exists(other => other.Grant.May(Permissions.Receive) && !other.Mailbox.IsBehind);
        }

        /// <summary>When a period ends in which too little has been taken. Taking enough starts the next.</summary>
        private struct Deadline
        {
            private double? since;
            private long takenBefore;

            public double Update(double now, bool applies, long taken, int enough, double period)
            {
                if (!applies || since == null || taken - takenBefore >= enough)
                {
                    (since, takenBefore) = (applies ? now : null, taken);
                }
                return since + period ?? Loop.Never;
            }
        }
    }
}
