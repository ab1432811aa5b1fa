using System;
using System.Collections.Generic;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Client
{
    /// <summary>What a reconnector does while it has a channel.</summary>
    internal sealed partial class Reconnector
    {
        // How late a relay's answer may be before the broker is asked whether the match has moved.
        private const double SilenceLimit = 0.3;

        // How long a relay may stay silent while the broker vouches for it. Then the connection is taken for dead, as after a change of
        // network. It is long because a new one ends the streams, and shorter where a sealed path shows that the fault is the stream's.
        private const double RedialAfter = 6, RedialBesidePath = 2;

        private NextTicket? elsewhere; // a ticket for the relay that the match has gone to
        private Connection? reserved; // opened early, for a move

        // It ends with the channel.
        private IEnumerable<double> Watch(Channel channel)
        {
            using var following = FollowMatch(channel).GetEnumerator();
            for (bool leaveSent = false; ;)
            {
                if (membership.Inbox.Overflows)
                {
                    channel.End(new CulvertException(Reasons.SlowReceiver, $"{Inbox.MaxKept} events were left untaken: add a handler, and call Poll"));
                }
                if (channel.IsLive && membership.LeaveIsDue && !leaveSent && (leaveSent = channel.Out.IsEmpty(Now)))
                {
                    channel.Begin(FrameType.Leave).End();
                }
                secret = channel.Joined ? channel.RenewalSecret : secret;
                if (!following.MoveNext())
                {
                    yield break;
                }
                double due = channel.IsLive ? Math.Min(membership.Roster.ExpireMissing(Now, channel.Hold), membership.Hearing.Send(Now, channel)) : Loop.Never;
                yield return Math.Min(following.Current, due);
            }
        }

        // While the relay is silent it asks for a ticket, and gives the channel up only for one that names another run of a relay.
        private IEnumerable<double> FollowMatch(Channel channel)
        {
            var link = channel.Connection.Link;
            var asking = new Backoff(membership.Loop.Random);
            double askAt = 0, vouchedAt = Loop.Never; // since when the broker has named the silent relay
            while (channel.Cause == null)
            {
                double silentAt = SilentAt(link);
                bool silent = Now >= silentAt;
                if (secret == "" || !(silent || channel.Moving))
                {
                    asking.Reset();
                    (askAt, vouchedAt) = (0, Loop.Never);
                    yield return secret == "" ? Loop.Never : silentAt;
                    continue;
                }
                if (Now < askAt)
                {
                    yield return askAt;
                    continue;
                }

                // A relay may take back at once a channel that had joined, so its end does not wait for the broker.
                using var request = Ask(silent ? Reasons.Timeout : Reasons.Moved);
                while (request.Answer == null && (channel.Cause == null || (!channel.Joined && !channel.Cause.Final)))
                {
                    yield return Loop.Never;
                }
                switch (request.Answer)
                {
                    case { Final: true, Error: { Final: true } refusal }:
                        channel.End(refusal);
                        break;
                    case not { Ticket: not null }:
                        vouchedAt = Loop.Never;
                        break;
                    case var next when !silent:
                        (elsewhere, channel.Moving) = (next, false);
                        foreach (double due in PrepareMove(channel, next.Ticket))
                        {
                            yield return due;
                        }
                        break;
                    case var next when next.Ticket.Run != ticket.Run:
                        elsewhere = next;
                        channel.End(CulvertException.Passing(Reasons.Moved, "the relay went silent and has been replaced"));
                        break;
                    default:
                        vouchedAt = Math.Min(vouchedAt, Now);
                        AbandonIfDead(channel.Connection, Now - vouchedAt);
                        break;
                }
                askAt = Now + asking.Next(request.Answer?.Error);
            }
        }

        private static double SilentAt(Link link) => link.SilentSince + SilenceLimit + (2 * link.Measured.RoundTrip);

        // A relay that cannot resume would lose messages with the connection.
        private void AbandonIfDead(Connection connection, double vouchedFor)
        {
            var link = connection.Link;
            bool dead = link.Transport.IsOpen && Now >= SilentAt(link) && vouchedFor >= (link.Path is { IsHealthy: true } ? RedialBesidePath : RedialAfter);
            if (dead && (connection.Can(Capabilities.Resumption) || !connection.Welcomed))
            {
                link.Close(CulvertException.Passing(Reasons.Timeout, "the relay is up, and does not answer on this connection"));
            }
        }

        // Connects to the next relay, and then tells this one, which sends all its members on at once.
        private IEnumerable<double> PrepareMove(Channel channel, Ticket next)
        {
            Reserve(pool.Acquire(next));
            while (channel.Cause == null && reserved is { Welcomed: false, Link: { Cause: null } })
            {
                yield return Loop.Never;
            }
            if (channel.Cause == null)
            {
                channel.Begin(FrameType.Moving).End();
            }
        }

        private void Reserve(Connection? connection)
        {
            reserved?.Release();
            reserved = connection;
        }
    }
}
